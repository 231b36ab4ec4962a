#pragma once

#include <string_view>

#include "cli/doctor/node_check.h"

namespace postern::doctor {

// For one that the agent works around.
Finding judgeBlackHole(std::string_view description);

// Whether large packets cross the node's tunnel, each way.
Task<Finding> checkNodeLink(const AdminAccess& adminAccess, const NodeFacts& node);

}  // namespace postern::doctor
