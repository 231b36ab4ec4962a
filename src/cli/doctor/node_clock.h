#pragma once

#include "cli/doctor/node_check.h"

namespace postern::doctor {

// Compares the node's clock with the server's: by its agent, or else by its kubelet's Lease.
Task<Finding> checkNodeClock(const Instruments& instruments, const Patient& node);

}  // namespace postern::doctor
