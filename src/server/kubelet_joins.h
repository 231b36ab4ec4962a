#pragma once

#include "gateway/gateway.h"
#include "nodes/join/server/node_lifecycle.h"

namespace postern::server {

// Has the gateway check the API calls by which a kubelet joins.
void vetKubeletsBy(join::NodeLifecycle& nodes, gateway::Gateway& gateway);

}  // namespace postern::server
