#pragma once

#include "base/json.h"
#include "server/admin/routes.h"

namespace postern::admin {

// What the status page polls: the list of nodes without their keys, labels and taints, and with
// each one's traffic and the end of its certificates. On the control loop.
Task<Result<json::Value>> reportStatus(AdminContext context);

}  // namespace postern::admin
