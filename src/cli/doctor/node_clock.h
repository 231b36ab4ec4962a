#pragma once

#include "cli/doctor/node_check.h"

namespace postern::doctor {

// Compares the node's clock with the server's: by its agent, or else by its kubelet's Lease.
Task<Finding> checkNodeClock(const AdminAccess& adminAccess, const NodeFacts& node);

}  // namespace postern::doctor
