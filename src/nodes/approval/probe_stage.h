#pragma once

#include "nodes/approval/policy_edit.h"
#include "nodes/approval/run.h"

namespace postern::approval {

// Runs the network probes, and says whether to go on. `observed` gets the address by which the echo
// pod on each node saw this machine.
Task<bool> probeNetwork(Run& run, RangesByNode& observed);

}  // namespace postern::approval
