#pragma once

#include <memory>

#include "net/http/message.h"
#include "net/http/server_options.h"

namespace postern::http {

// Serves one connection until it ends, and says why it did. The handler must outlive the task.
Task<Error> serveHttp1(std::unique_ptr<Stream> stream, const Handler& handler,
                       ServerOptions options = {});

}  // namespace postern::http
