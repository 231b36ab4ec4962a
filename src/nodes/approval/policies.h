#pragma once

#include "nodes/approval/policy_edit.h"
#include "nodes/approval/run.h"

// The NetworkPolicies that a profile has Postern manage. Each step says whether to go on.
namespace postern::approval {

Task<bool> exceptNodesFromEgress(Run& run);
Task<bool> allowPullSources(Run& run);
// The addresses that the echo pod on each node saw.
Task<bool> allowObservedSources(Run& run, RangesByNode observed);

// After a run that failed, and has let go of its Lease: takes back what its node was allowed.
Task<Result<>> withdrawSources(Run& run);

}  // namespace postern::approval
