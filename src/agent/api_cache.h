#pragma once

#include "agent/shared_state.h"

namespace postern::agent {

// For a node that has joined. It blocks while it reads the cache's files. With the cache off, it
// removes what an earlier agent has saved.
Result<> openApiCache(SharedState& shared);

}  // namespace postern::agent
