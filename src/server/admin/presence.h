#pragma once

#include "server/admin/routes.h"

namespace postern::admin {

// JSON lines that say whether the node is connected, detached or disconnected: one at once, and one
// at each change. It may be served on any loop.
Task<Result<http::Response>> followPresence(AdminContext context, auth::Call& call);

}  // namespace postern::admin
