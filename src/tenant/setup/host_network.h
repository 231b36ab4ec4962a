#pragma once

#include "base/address.h"
#include "kube/api.h"

// What `tenant init` learns about the host's network.
namespace postern::tenant {

struct HostNetwork {
  // Where the `kubernetes` Service leads. A NetworkPolicy sees these, not the Service's address.
  std::vector<HostPort> apiServers;
  // The addresses of API servers, nodes and pods that would pass for a part of the internet.
  std::vector<Cidr> publicRanges;
};

Task<Result<HostNetwork>> discoverHostNetwork(kube::Api& host);
Task<Result<std::vector<std::string>>> serviceRangesOf(kube::Api& host);

}  // namespace postern::tenant
