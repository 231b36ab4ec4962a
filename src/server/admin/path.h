#pragma once

#include "server/admin/routes.h"

namespace postern::admin {

// A node as `postern node show` has it, with what else `postern doctor` needs, even for a name that
// nothing is known of. On the control loop.
Task<Result<json::Value>> describePath(AdminContext context, std::string name);

}  // namespace postern::admin
