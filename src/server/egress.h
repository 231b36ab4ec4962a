#pragma once

#include <optional>
#include <string_view>

#include "base/address.h"
#include "base/descriptor.h"
#include "gateway/gateway.h"

namespace postern::server {

// Serves one connection to the egress socket: HTTP CONNECT, or Konnectivity's gRPC. Either way, a
// dial passes the gateway's filters as a CONNECT.
Task<> serveEgress(gateway::Gateway& gateway, Descriptor accepted);

// Nothing unless these bytes begin with a CONNECT and hold the whole of its target.
std::optional<HostPort> connectTargetIn(std::string_view firstBytes);

}  // namespace postern::server
