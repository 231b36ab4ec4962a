#include "tenant/workload_namespace.h"

#include "base/json_edit.h"
#include "tenant/admission_policy.h"
#include "tenant/isolation.h"
#include "tenant/names.h"
#include "tenant/rights.h"

namespace postern::tenant {

Task<Result<>> prepareNamespace(kube::Api& host, const TenantSpec& tenantSpec,
                                std::string hostNamespace, std::string copyOf) {
  OwnedObjects own(host, tenantSpec.name);
  json::Value wanted;
  json::put(wanted, "/metadata/name", json::Value(hostNamespace));
  json::put(wanted, "/metadata/labels", kube::toJson(workloadLabels(tenantSpec)));
  if (!copyOf.empty()) {
    const Names names(tenantSpec);
    names.mark(wanted, {{"", copyOf}, ""});
    // Two of the tenant's own namespaces can have one hash.
    CO_TRY_ASSIGN(const json::Value present,
                  co_await own.find({kube::kNamespaces, {"", hostNamespace}}));
    if (const auto owner = names.ownerOf(present); owner && owner->name.name != copyOf) {
      co_return fail(Fault::Conflict, "its name on the host is taken by the namespace {}",
                     owner->name.name);
    }
  }
  CO_TRY(co_await own.putNamespace(std::move(wanted)));
  // The binding comes last, so that no pod can be made before the namespace is isolated.
  CO_TRY(co_await own.put({kube::kPolicies, {hostNamespace, std::string(kIsolationPolicy)}},
                          workloadPolicy(tenantSpec)));
  co_return co_await own.put({kRoleBindings, {hostNamespace, std::string(kWorkloadBinding)}},
                             bindingTo(tenantSpec, kClusterRoles, workloadRoleOf(tenantSpec.name)));
}

}  // namespace postern::tenant
