#pragma once

#include <memory>

#include "http/message.h"

namespace postern::http {

// One request on a connection of its own, which the response then owns. Only a 2xx to CONNECT or
// a 101 to an upgrade yields `switched`; after any other answer, nothing more can be sent.
Task<Result<Response>> exchangeHttp1(std::unique_ptr<Stream> stream, Request request);

}  // namespace postern::http
