#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "server/config.h"

namespace postern::server {

struct DnsAddon {
  std::string image;
  std::vector<HostPort> upstreams;  // In place of each node's own resolvers.
};

// Blocks. The address that agents are told to give their kubelets.
Result<Ip> clusterDnsOf(const Config& config);

// Stock CoreDNS on every node, and a Service that leads each pod to its own node's.
Result<std::vector<json::Object>> dnsManifests(const Config& config, const DnsAddon& addon);

}  // namespace postern::server
