#pragma once

#include <set>
#include <string>

#include "tenant/owned_objects.h"
#include "tenant/tenant_spec.h"

// The parts of a tenant spec that depend on what the host has, and on its other tenants.
namespace postern::tenant {

// Puts the defaults under the amounts that were given, and under all of a new tenant's.
Task<Result<>> completeAmounts(kube::Api& host, TenantSpec& tenantSpec,
                               const std::set<std::string>& givenOptions, bool isNew);
// Looks up each PLURAL.GROUP[/VERSION] that was given.
Task<Result<>> resolveKinds(kube::Api& host, TenantSpec& tenantSpec);
// Fails if another tenant may serve one of its host names, or still does.
Task<Result<>> checkHostNamesAreFree(kube::Api& host, const TenantSpec& tenantSpec);
// Of the copies in one of its namespaces, those with a name that it may no longer serve.
Task<Result<>> removeLapsedIngresses(kube::Api& host, const TenantSpec& tenantSpec,
                                     std::string inNamespace);

// On a control namespace, with commas between.
constexpr std::string_view kIngressHostsAnnotation = "postern/ingress-hosts";

}  // namespace postern::tenant
