#pragma once

#include "server/admin/routes.h"

// What administrators do to a node. Each answers with the node as it then is. On the control loop.
namespace postern::admin {

// docs/routes.md has the requests, which are JSON objects.
Task<Result<json::Value>> approveNode(Subjects subjects, std::string name, json::Value request);
Task<Result<json::Value>> rejectNode(Subjects subjects, std::string name, json::Value request);
Task<Result<json::Value>> replaceNode(Subjects subjects, std::string name, json::Value request);
Task<Result<json::Value>> revokeNode(Subjects subjects, std::string name, json::Value request);
Task<Result<json::Value>> quarantineNode(Subjects subjects, std::string name, json::Value request);
Task<Result<json::Value>> releaseNode(Subjects subjects, std::string name, json::Value request);

}  // namespace postern::admin
