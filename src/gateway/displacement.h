#pragma once

#include <memory>

#include "http/message.h"
#include "io/concurrency.h"

namespace postern::gateway {

// Ends one request when the latch opens, and leaves its connection alone. It gets 429, or a reset
// if its response has begun.
Task<http::Response> unlessDisplaced(std::shared_ptr<Latch> displaced, Task<http::Response> answer);

}  // namespace postern::gateway
