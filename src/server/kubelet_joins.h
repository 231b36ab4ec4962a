#pragma once

#include "gateway/gateway.h"
#include "nodes/join/server/registrar.h"

namespace postern::server {

// Has the gateway ask the registrar about the API calls by which a kubelet joins.
void vetKubeletsBy(join::Registrar& registrar, gateway::Gateway& gateway);

}  // namespace postern::server
