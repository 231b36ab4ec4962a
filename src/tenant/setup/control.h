#pragma once

#include "base/url.h"
#include "tenant/data_dir.h"
#include "tenant/owned_objects.h"

// A tenant's control namespace, less its RBAC.
namespace postern::tenant {

// The namespace, its NetworkPolicy and its Services. Gives the URL at which pods reach the proxy.
Task<Result<Url>> putControlNamespace(OwnedObjects& own, const TenantSpec& tenantSpec,
                                      std::vector<HostPort> hostApiServers);

// The Secret that holds the tenant's files. Null if there is none. Fails if the namespace is not
// the tenant's.
Task<Result<json::Value>> findControlSecret(OwnedObjects& own, const std::string& tenant);
// Fails if it is no longer as it was `found`, so that of two first runs only one's keys count.
Task<Result<>> putControlSecrets(OwnedObjects& own, const TenantSpec& tenantSpec, json::Value found,
                                 Files files);

// The fake kubelets' Services, which the syncer cannot remove once it has lost the right to.
Task<Result<>> removeNodeLifecycle(OwnedObjects& own, const TenantSpec& tenantSpec);

}  // namespace postern::tenant
