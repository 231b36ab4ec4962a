#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace postern::tunnel {

// How much of the API server's traffic goes through tunnels, by k3s's names. Each mode adds to
// the one before. A node's name reaches its tunnel in all of them.
enum class EgressMode : uint8_t {
  Disabled,
  Agent,    // Nodes' addresses, on the kubelet's ports.
  Pod,      // Pods, and the ports that pods declare on their host's network.
  Cluster,  // Any port of a node's address, and any address in the pod network.
};

Result<EgressMode> parseEgressMode(std::string_view name);
std::string_view nameOf(EgressMode mode);

// The label by which an agent tells that it carries traffic to pods.
std::string egressLabel(std::string_view program);

}  // namespace postern::tunnel
