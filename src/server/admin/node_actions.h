#pragma once

#include "server/admin/routes.h"

// What administrators do to a node. Each answers with the node as it then is. On the control loop.
namespace postern::admin {

// docs/reference/routes.md has the requests, which are JSON objects.
Task<Result<json::Value>> approveNode(AdminContext context, std::string name, json::Value request);
Task<Result<json::Value>> rejectNode(AdminContext context, std::string name, json::Value request);
Task<Result<json::Value>> replaceNode(AdminContext context, std::string name, json::Value request);
Task<Result<json::Value>> revokeNode(AdminContext context, std::string name, json::Value request);
Task<Result<json::Value>> quarantineNode(AdminContext context, std::string name,
                                         json::Value request);
Task<Result<json::Value>> releaseNode(AdminContext context, std::string name, json::Value request);
// This one answers with the node as it was.
Task<Result<json::Value>> deleteNode(AdminContext context, std::string name, json::Value request);

}  // namespace postern::admin
