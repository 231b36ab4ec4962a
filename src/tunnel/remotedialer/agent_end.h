#pragma once

#include "async/concurrency.h"
#include "net/http/endpoint.h"
#include "tunnel/dialer.h"

namespace postern::tunnel::remotedialer {

std::string connectPath(std::string_view program);

// Upgrades an HTTP/1.1 connection to the server. A refusal has the fault of its status.
Task<DialResult> openWebSocket(std::unique_ptr<Stream> connection, const Url& server,
                               std::string program);

// Serves the agent's end of a tunnel until it ends, and says why it did. A dial that fails, or is
// refused, ends that stream alone. When `closing` opens, it tells the server why it ends.
Task<Error> serveAgentEnd(std::unique_ptr<Stream> webSocket, DialFunction dial,
                          Latch* closing = nullptr);

}  // namespace postern::tunnel::remotedialer
