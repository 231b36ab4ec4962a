#pragma once

#include <memory>

#include "async/concurrency.h"
#include "net/http/message.h"

namespace postern::gateway {

using CauseOfCut = Error (*)();

// Ends one request when the latch opens, and leaves its connection alone. It is refused with the
// cause, or reset if its response has begun.
Task<http::Response> unlessCut(std::shared_ptr<Latch> cut, CauseOfCut cause,
                               Task<http::Response> answer);

// The same, with 429.
Task<http::Response> unlessDisplaced(std::shared_ptr<Latch> displaced, Task<http::Response> answer);

}  // namespace postern::gateway
