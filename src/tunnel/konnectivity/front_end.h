#pragma once

#include "net/http/message.h"
#include "tunnel/dialer.h"

namespace postern::tunnel::konnectivity {

// Answers an API server's gRPC call, which carries one dial. The function's errors go to it.
Result<http::Response> serveProxyCall(const http::Request& request, DialFunction dial);

}  // namespace postern::tunnel::konnectivity
