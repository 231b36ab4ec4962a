#pragma once

#include "server/config.h"

namespace postern::server {

// With --server, takes the cluster's secrets into the data directory, unless its own are newer. A
// directory that has some goes on without an answer. Blocks the loop, so call it before serving.
Task<Result<>> joinCluster(const Config& config);

}  // namespace postern::server
