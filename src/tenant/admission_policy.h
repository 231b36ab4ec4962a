#pragma once

#include "tenant/owned_objects.h"
#include "tenant/tenant_spec.h"

namespace postern::tenant {

// The ValidatingAdmissionPolicies that keep the account's cluster-wide writes, if it has any, to
// the tenant's own namespaces and priorities. Ends once the host is seen to enforce them.
Task<Result<>> installAdmissionPolicies(OwnedObjects& own, const TenantSpec& tenantSpec);

// What a namespace must be labelled with before it may hold the tenant's pods.
kube::Labels workloadLabels(const TenantSpec& tenantSpec);

}  // namespace postern::tenant
