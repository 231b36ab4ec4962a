#pragma once

#include "tenant/owned_objects.h"
#include "tenant/tenant_spec.h"

namespace postern::tenant {

// In multi-namespace mode, the ValidatingAdmissionPolicy that keeps the account's cluster-wide
// writes to the tenant's own namespaces. Ends once the host is seen to enforce it.
Task<Result<>> installAdmissionPolicy(OwnedObjects& own, const TenantSpec& tenantSpec);

// What a namespace must be labelled with before it may hold the tenant's pods.
kube::Labels workloadLabels(const TenantSpec& tenantSpec);

}  // namespace postern::tenant
