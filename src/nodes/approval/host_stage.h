#pragma once

#include "nodes/approval/run.h"

// The checks that run on the candidate's host. Each step says whether to go on.
namespace postern::approval {

// All but the pull, which must wait for the registry's policy.
Task<bool> checkHost(Run& run);
Task<bool> checkPull(Run& run);

}  // namespace postern::approval
