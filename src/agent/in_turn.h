#pragma once

#include <functional>

#include "async/concurrency.h"

namespace postern::agent {

using Attempt = std::function<Task<Result<>>(size_t index)>;

// Starts the next attempt when one fails, or after `pace`, so that a server that hangs costs
// little. The first success cancels the rest. Once each has failed, the error is the first
// attempt's.
Task<Result<>> tryInTurn(size_t count, Attempt attempt, Duration pace = 1s);

}  // namespace postern::agent
