#pragma once

#include "server/admin/routes.h"

// What `postern node` shows. On the control loop.
namespace postern::admin {

Task<Result<json::Value>> listNodes(AdminContext context);
Task<Result<json::Value>> showNode(AdminContext context, std::string name);
// Even of a name that nothing is known of.
Task<json::Object> describeNode(AdminContext context, std::string name);

}  // namespace postern::admin
