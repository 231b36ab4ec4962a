#pragma once

#include "server/admin/routes.h"

// What `postern node` shows. On the control loop.
namespace postern::admin {

Task<Result<json::Value>> listNodes(Subjects subjects);
Task<Result<json::Value>> showNode(Subjects subjects, std::string name);
// Even of a name that nothing is known of.
Task<json::Object> describeNode(Subjects subjects, std::string name);

}  // namespace postern::admin
