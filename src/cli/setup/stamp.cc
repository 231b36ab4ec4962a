#include "cli/setup/stamp.h"

#include <fmt/format.h>

#include "base/crypto.h"
#include "base/text.h"

namespace postern::setup {
namespace {

constexpr std::string_view kOpeningStamp =
    "# Written by `postern join`, which will not touch it again if you edit it.\n";
constexpr std::string_view kClosingStamp = "# End of what `postern join` wrote: ";

std::string digestOf(std::string_view body) { return sha256(body).substr(0, 16); }

}  // namespace

std::string stamped(std::string_view body) {
  return fmt::format("{}{}{}{}\n", kOpeningStamp, body, kClosingStamp, digestOf(body));
}

std::optional<StampedFile> StampedFile::parse(std::string_view text) {
  const auto opened = cut(text, kOpeningStamp);
  if (!opened) return std::nullopt;
  StampedFile file{std::string(opened->first), std::string(opened->second)};
  // The last, since a user's text in the body may hold the same words.
  const size_t end = opened->second.rfind(kClosingStamp);
  if (end == std::string_view::npos) return file;
  const std::string_view rest = opened->second.substr(end + kClosingStamp.size());
  const auto lines = cut(rest, "\n");
  file.body.resize(end);
  file.digest = lines ? lines->first : rest;
  file.after = lines ? lines->second : "";
  return file;
}

bool StampedFile::wasWrittenAs(std::string_view text) const { return digest == digestOf(text); }

}  // namespace postern::setup
