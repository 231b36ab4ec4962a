#pragma once

#include "agent/config.h"
#include "async/task.h"

namespace postern::agent {

// Joins, and then holds a tunnel until it is interrupted. Fails only if the node's files are
// unusable, or if its first join is refused for a reason that waiting will not mend.
Task<Result<>> run(Config config);

// Whether a join that failed so would only fail again.
bool isFinal(const Error& error);

}  // namespace postern::agent
