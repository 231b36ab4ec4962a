#pragma once

#include "kube/api.h"

namespace postern::tenant::sync {

// A host that is older than the tenant drops the fields that it lacks, and would run the pod with
// less isolation or no limits. For a copy that has such a field, this asks the host by a dry run,
// and fails with Fault::Forbidden if it would drop one.
Task<Result<>> checkHostKeepsNewerFields(kube::Api& host, json::Value copy);

}  // namespace postern::tenant::sync
