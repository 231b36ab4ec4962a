#pragma once

#include "base/json.h"
#include "kube/api.h"

namespace postern::kube {

// Postern's own list of nodes and Konnectivity agents, read in pages and put together.
Task<Result<json::Value>> listPosternNodes(Api& api);

}  // namespace postern::kube
