#pragma once

#include <string>
#include <vector>

#include "base/address.h"

namespace postern::tunnel::ssh {

// What OpenSSH's known_hosts says of one host. Keys are "TYPE BASE64". libssh's own reader would
// open the file on the loop, and takes a revoked key for an unknown one.
class KnownHost {
 public:
  KnownHost(std::string_view knownHosts, const HostPort& host);
  // Blocks. A missing file is an empty one.
  static Result<KnownHost> load(const std::string& path, const HostPort& host);

  // Fault::NotFound if the host has no key at all.
  [[nodiscard]] Result<> check(const std::string& key) const;
  // The host key algorithms to ask for, with those of its known keys first.
  [[nodiscard]] std::string algorithms() const;
  // Blocks. Adds the key to the file, unless the host has been given another meanwhile.
  static Result<> trustFirstKey(const std::string& path, const HostPort& host,
                                const std::string& key);

 private:
  std::string name_;
  std::vector<std::string> keys_;
  std::vector<std::string> revoked_;
};

// "TYPE SHA256:...", as ssh-keygen -l has it.
std::string fingerprintOf(const std::string& key);

}  // namespace postern::tunnel::ssh
