#pragma once

#include "nodes/approval/inspector.h"

namespace postern::approval {

// With the profile's rules, and all nodes' addresses.
HostCheck firewallCheck(const Run& run, const NodeSnapshot& snapshot, const std::string& action);

// If the profile installs firewalls: tells each node's who its peers are now. It gives an entry for
// each node but the candidate, which is unproved if the node could not be told.
Task<Result<std::vector<Check>>> refreshFirewalls(Run& run);

}  // namespace postern::approval
