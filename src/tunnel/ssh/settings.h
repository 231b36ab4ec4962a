#pragma once

#include <map>
#include <optional>

#include "base/time.h"
#include "base/url.h"

namespace postern::tunnel::ssh {

// docs/reference/tunnels.md has the options.
struct Settings {
  [[nodiscard]] bool isUsed() const { return !nodes.empty() || selector; }

  std::map<std::string, HostPort> nodes;
  std::optional<std::string> selector;  // Empty for every Node.
  uint16_t port = 0;
  std::string user;
  std::string keyFile;
  std::string knownHostsFile;
  bool trustsOnFirstUse = false;
  std::vector<std::string> installCommand;
  std::optional<Url> healthUrl;  // Its path has the query too.
  Duration timeout{};
  Duration keepalive{};
  Duration syncInterval{};
};

}  // namespace postern::tunnel::ssh
