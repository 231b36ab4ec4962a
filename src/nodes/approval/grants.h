#pragma once

#include "nodes/approval/probe_objects.h"

// Temporary NetworkPolicies that let the probes through. Policies add up, but a pod's first one
// also shuts out all else: so none is made for a pod of the user's that has none.
namespace postern::approval {

// To the echo pods and the profile's Services, and out of the positive pod.
Task<Result<>> grantProbesAccess(Run& run);

// Out of the negative pod to the control port. Fails if no policy of the user's limits that pod,
// unless the profile describes no workloads: then this is the policy that is tested.
Task<Result<>> grantControlPath(Run& run, ObjectName negativePod);

}  // namespace postern::approval
