#include "tunnel/native/resumption/server_run.h"

#include <fmt/core.h>

#include "base/text.h"

namespace postern::tunnel::native {

std::string ServerRun::idOfStream(uint64_t number) const {
  return fmt::format("{}/{}/{}", server, started, number);
}

// Not merely another run: the news of a server may be older than one of its streams.
bool ServerRun::outlived(std::string_view id) const {
  const auto name = cut(id, "/");
  const auto start = name && name->first == server ? cut(name->second, "/") : std::nullopt;
  return start && parseNumber<int64_t>(start->first).value_or(started) < started;
}

}  // namespace postern::tunnel::native
