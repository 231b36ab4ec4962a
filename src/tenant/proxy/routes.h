#pragma once

#include "auth/authorizer.h"
#include "tenant/proxy/clusters.h"

namespace postern::tenant::proxy {

// Finds the call's route in the table, has the tenant's API server review what the route declares,
// and only then runs its handler.
Reply dispatch(Clusters& clusters, const auth::Authorizer& authorizer, auth::Call& call);

}  // namespace postern::tenant::proxy
