#pragma once

#include "base/descriptor.h"
#include "gateway/gateway.h"

namespace postern::server {

// Serves one connection to the egress socket: HTTP CONNECT, or Konnectivity's gRPC. Either way, a
// dial passes the gateway's filters as a CONNECT.
Task<> serveEgress(gateway::Gateway& gateway, Descriptor accepted);

}  // namespace postern::server
