#pragma once

#include <memory>

#include "net/http/http2_session.h"
#include "net/http/message.h"
#include "net/http/server_options.h"

// Requests and responses over HTTP/2 streams.
namespace postern::http {

// Serves one connection until it ends, and says why it did. The handler must outlive the task.
Task<Error> serveHttp2(std::unique_ptr<Stream> transport, const Handler& handler,
                       ServerOptions options = {});

// Ends with the response's head. The request's body goes on being sent while the response lives.
// The session need live only until the task has started.
Task<Result<Response>> exchangeHttp2(Http2Session& session, Request request);
Task<Result<Response>> exchangeHttp2(Http2Session& session, RequestHead head,
                                     std::unique_ptr<Source> body);

}  // namespace postern::http
