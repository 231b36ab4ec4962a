#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/time.h"
#include "base/url.h"
#include "tunnel/policy.h"

namespace postern::server {

struct Config {
  std::string dataDir;
  std::string pkiDir;
  std::string kubeconfig;
  std::optional<Url> apiServer;  // In place of the kubeconfig's.
  std::string program;

  HostPort listen;
  std::optional<Ip> advertiseAddress;
  uint16_t advertisePort = 0;  // Zero for the port that it listens on.
  std::vector<std::string> tlsNames;
  std::string egressSocket;  // Empty for the one in the data directory.

  // The server adds its own names and addresses.
  tunnel::Policy policy;
  size_t threads = 1;
  Duration certificateLifetime{};
};

}  // namespace postern::server
