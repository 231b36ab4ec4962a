#pragma once

#include "tenant/owned_objects.h"
#include "tenant/tenant_spec.h"

// What the account of `tenant run` may do on the host.
namespace postern::tenant {

// Grants what the tenant spec calls for, and takes away what it no longer does.
Task<Result<>> grantRights(OwnedObjects& own, const TenantSpec& tenantSpec);

// The content of a binding that gives the account a role of this kind.
json::Value bindingTo(const TenantSpec& tenantSpec, kube::Kind kind, const std::string& role);

// What each opt-in lets that account do beyond the tenant's namespaces, for the operator to read.
std::vector<std::string> warningsAboutRights(const TenantSpec& tenantSpec);

}  // namespace postern::tenant
