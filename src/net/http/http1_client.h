#pragma once

#include <memory>

#include "net/http/idle_connections.h"
#include "net/http/message.h"

namespace postern::http {

// One request on a connection, which the response then owns. Only a 2xx to CONNECT or a 101 to an
// upgrade yields `switched`. After any other answer has been read, the connection goes to `idle`,
// if it can take another request.
Task<Result<Response>> exchangeHttp1(std::unique_ptr<Stream> stream, Request request,
                                     std::weak_ptr<IdleConnections> idle = {});

}  // namespace postern::http
