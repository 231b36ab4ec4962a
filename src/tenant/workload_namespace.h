#pragma once

#include "kube/api.h"
#include "tenant/tenant_spec.h"

namespace postern::tenant {

// Makes a host namespace fit for the tenant's pods, or corrects it: the Namespace with its Pod
// Security labels, the NetworkPolicies, the quota and the RoleBinding. `tenant init` calls it for
// the one host namespace; in multi-namespace mode the syncer does, for each, and names the tenant's
// namespace. The Namespace is then marked as that one's copy, as `Names::ownerOf` reads it.
// Fault::Conflict if it exists and is someone else's.
Task<Result<>> prepareNamespace(kube::Api& host, const TenantSpec& tenantSpec,
                                std::string hostNamespace, std::string copyOf = {});
// For `tenant init`: the quota and the default limits, if the tenant no longer has them.
Task<Result<>> removeLiftedLimits(kube::Api& host, const TenantSpec& tenantSpec,
                                  std::string hostNamespace);

}  // namespace postern::tenant
