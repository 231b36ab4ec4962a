#include "tenant/workload_namespace.h"

#include "base/json_edit.h"
#include "tenant/admission_policy.h"
#include "tenant/isolation.h"
#include "tenant/names.h"
#include "tenant/quota.h"
#include "tenant/rights.h"

namespace postern::tenant {
namespace {

// The syncer counts the whole tenant. These hold also for whoever has its account, and for the
// containers that the host adds.
Task<Result<>> putLimits(OwnedObjects& own, const TenantSpec& tenantSpec, kube::ObjectName name) {
  json::Value limits = json::Object{{"type", "Container"}};
  for (const auto& [key, entries] : {std::pair("/defaultRequest", &tenantSpec.defaultRequests),
                                     {"/default", &tenantSpec.defaultLimits}}) {
    if (!entries->empty()) json::put(limits, key, kube::toJson(parseQuantities(*entries).value()));
  }
  if (limits.as_object().size() > 1) {
    CO_TRY(co_await own.put({kLimitRanges, name},
                            json::filledIn(R"({"spec": {"limits": ["$IT"]}})", {{"IT", limits}})));
  }
  if (tenantSpec.quota.empty()) co_return {};
  json::Value quota;
  json::put(quota, "/spec/hard", kube::toJson(parseQuantities(tenantSpec.quota).value()));
  co_return co_await own.put({kQuotas, name}, std::move(quota));
}

}  // namespace

Task<Result<>> removeLiftedLimits(kube::Api& host, const TenantSpec& tenantSpec,
                                  std::string hostNamespace) {
  OwnedObjects own(host, tenantSpec.name);
  const kube::ObjectName name{std::move(hostNamespace), std::string(kQuotaName)};
  if (tenantSpec.quota.empty()) CO_TRY(co_await own.remove({kQuotas, name}));
  if (tenantSpec.defaultRequests.empty() && tenantSpec.defaultLimits.empty())
    CO_TRY(co_await own.remove({kLimitRanges, name}));
  co_return {};
}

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
  for (auto& [name, policy] : workloadPolicies(tenantSpec))
    CO_TRY(co_await own.put({kube::kPolicies, {hostNamespace, name}}, std::move(policy)));
  CO_TRY(co_await putLimits(own, tenantSpec, {hostNamespace, std::string(kQuotaName)}));
  co_return co_await own.put({kRoleBindings, {hostNamespace, std::string(kWorkloadBinding)}},
                             bindingTo(tenantSpec, kClusterRoles, workloadRoleOf(tenantSpec.name)));
}

}  // namespace postern::tenant
