#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/config.h"

// What Kubernetes' own programs are started with in a cluster that is built on Postern. These only
// name files, which ApiServerSetup::prepare writes.

namespace postern::server {

// Names without their dashes, and values.
using Flags = std::vector<std::pair<std::string, std::string>>;
std::string oneOnEachLine(const Flags& flags);

// The API server beside this server: the first of --apiserver-url, or else one on loopback.
Url ownApiServer(const Config& config);

// The prefix lengths of each node's pod ranges, if not the usual ones.
struct NodeMasks {
  std::optional<int> ipv4;
  std::optional<int> ipv6;
};

// Beyond ApiServerSetup's, which a running cluster needs too.
Result<Flags> newApiServerFlags(const Config& config);
Result<Flags> controllerManagerFlags(const Config& config, NodeMasks masks);
Flags schedulerFlags(const Config& config);

}  // namespace postern::server
