#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace postern::tunnel::native {

// One life of one server's process. Each stream's id names the run that accepted it, so that an
// agent can tell which of its streams nobody will come back for.
struct ServerRun {
  [[nodiscard]] std::string idOfStream(uint64_t number) const;
  // Whether an earlier run of this same server accepted that stream.
  [[nodiscard]] bool outlived(std::string_view id) const;
  bool operator==(const ServerRun&) const = default;

  std::string server;
  int64_t started = 0;  // In milliseconds since 1970.
};

}  // namespace postern::tunnel::native
