#include "tenant/rights.h"

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/admission_policy.h"
#include "tenant/extra_kind.h"
#include "tenant/isolation.h"

namespace postern::tenant {
namespace {

constexpr std::string_view kRbacGroup = "rbac.authorization.k8s.io";
constexpr std::string_view kMetricsGroup = "metrics.k8s.io";

// The first two are lists of words.
json::Value rbacRule(std::string_view verbs, std::string_view resources,
                     std::string_view group = "", std::string_view onlyName = {}) {
  json::Object rule;
  for (const auto& [key, words] : {std::pair("verbs", verbs), {"resources", resources}}) {
    json::Array& list = rule[key].emplace_array();
    for (const std::string_view word : splitList(words, ' ')) list.emplace_back(word);
  }
  rule["apiGroups"].emplace_array().emplace_back(group);
  if (!onlyName.empty()) rule["resourceNames"].emplace_array().emplace_back(onlyName);
  return rule;
}

json::Value rbacRule(std::string_view verbs, kube::Kind kind, std::string_view onlyName = {}) {
  return rbacRule(verbs, kind.plural, kind.group(), onlyName);
}

json::Array workloadRules(const TenantSpec& tenantSpec) {
  json::Array rules;
  rules.push_back(rbacRule("get list watch create update patch delete",
                           "pods configmaps secrets services endpoints persistentvolumeclaims"));
  const auto allowCopies = [&](kube::Kind kind) {
    rules.push_back(rbacRule("get list watch create update delete", kind));
  };
  for (const kube::Kind kind :
       {kube::kPolicies, kube::kBudgets, kube::kEndpointSlices, kube::kIngresses}) {
    if (kind != kube::kIngresses || !tenantSpec.ingressHosts.empty()) allowCopies(kind);
  }
  for (const std::string& text : tenantSpec.syncedKinds)
    allowCopies(ExtraKind::parse(text)->kind());
  rules.push_back(rbacRule("update", "pods/status pods/ephemeralcontainers pods/resize"));
  rules.push_back(rbacRule("get list watch", "events"));
  rules.push_back(rbacRule("get create", "pods/exec pods/attach pods/portforward"));
  rules.push_back(rbacRule("get", "pods/log"));
  if (tenantSpec.servesMetricsApi) rules.push_back(rbacRule("get list", "pods", kMetricsGroup));
  return rules;
}

json::Array controlRules(const TenantSpec& tenantSpec) {
  json::Array rules;
  rules.push_back(rbacRule("get list watch", "services"));
  if (tenantSpec.servesKubeletMetrics) {
    rules.push_back(rbacRule("create update delete", "services"));
    rules.push_back(rbacRule("get create update delete", "endpoints"));
  }
  return rules;
}

// What the tenant is shown of the host.
json::Array readingRules(const TenantSpec& tenantSpec) {
  json::Array rules;
  const auto allowReading = [&](kube::Kind kind, std::string_view onlyName = {}) {
    rules.push_back(rbacRule("list watch", kind, onlyName));
  };
  if (!tenantSpec.isMultiNamespace) allowReading(kube::kNamespaces, tenantSpec.hostNamespace);
  allowReading(kube::kNodes);
  allowReading(kube::kStorageClasses);
  if (!tenantSpec.ingressHosts.empty()) allowReading(kube::kIngressClasses);
  if (!tenantSpec.runtimeClasses.empty()) allowReading(kube::kRuntimeClasses);
  for (const auto* texts : {&tenantSpec.syncedKinds, &tenantSpec.importedKinds}) {
    for (const std::string& text : *texts) {
      const ExtraKind extra = ExtraKind::parse(text).value();
      allowReading(kube::kDefinitions, extra.definition());
      if (texts == &tenantSpec.importedKinds) allowReading(extra.kind());
    }
  }
  return rules;
}

json::Array clusterRules(const TenantSpec& tenantSpec) {
  json::Array rules = readingRules(tenantSpec);
  if (tenantSpec.isMultiNamespace) {
    // RBAC cannot say "only in namespaces with such a name". The admission policy does.
    rules.push_back(rbacRule("get list watch create patch delete", "namespaces"));
    rules.push_back(rbacRule("create patch", "rolebindings", kRbacGroup, kWorkloadBinding));
    rules.push_back(rbacRule("bind", "clusterroles", kRbacGroup, workloadRoleOf(tenantSpec.name)));
    for (const auto& [name, policy] : workloadPolicies(tenantSpec))
      rules.push_back(rbacRule("create patch", kube::kPolicies, name));
    rules.push_back(rbacRule("create patch", "resourcequotas limitranges", "", kQuotaName));
  }
  if (tenantSpec.priorityCeiling())
    rules.push_back(rbacRule("get list watch create delete", kube::kPriorityClasses));
  if (tenantSpec.servesKubeletMetrics) rules.push_back(rbacRule("get", "nodes/proxy"));
  if (tenantSpec.passesNodeChanges) rules.push_back(rbacRule("get patch", "nodes nodes/status"));
  if (tenantSpec.servesMetricsApi) rules.push_back(rbacRule("get list", "nodes", kMetricsGroup));
  return rules;
}

json::Value roleWith(json::Array rules) {
  json::Value role;
  json::put(role, "/rules", std::move(rules));
  return role;
}

}  // namespace

json::Value bindingTo(const TenantSpec& tenantSpec, kube::Kind kind, const std::string& role) {
  return json::filledIn(
      R"({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "$KIND", "name": "$ROLE"},
          "subjects": [{"kind": "ServiceAccount", "name": "$ACCOUNT", "namespace": "$HOME"}]})",
      {{"KIND", kind.name},
       {"ROLE", role},
       {"ACCOUNT", kAccount},
       {"HOME", tenantSpec.controlNamespace}});
}

Task<Result<>> grantRights(OwnedObjects& own, const TenantSpec& tenantSpec) {
  const kube::ObjectName account{tenantSpec.controlNamespace, std::string(kAccount)};
  CO_TRY(co_await own.put({kAccounts, account}, json::Object()));
  CO_TRY(co_await own.put({kRoles, account}, roleWith(controlRules(tenantSpec))));
  CO_TRY(co_await own.put({kRoleBindings, account}, bindingTo(tenantSpec, kRoles, account.name)));
  CO_TRY(co_await own.put({kClusterRoles, {"", workloadRoleOf(tenantSpec.name)}},
                          roleWith(workloadRules(tenantSpec))));

  CO_TRY(co_await installAdmissionPolicies(own, tenantSpec));
  const kube::ObjectName wide{"", clusterRoleOf(tenantSpec.name)};
  CO_TRY(co_await own.put({kClusterRoles, wide}, roleWith(clusterRules(tenantSpec))));
  co_return co_await own.put({kClusterBindings, wide},
                             bindingTo(tenantSpec, kClusterRoles, wide.name));
}

std::vector<std::string> warningsAboutRights(const TenantSpec& tenantSpec) {
  std::vector<std::string> warnings;
  if (tenantSpec.servesKubeletMetrics) {
    warnings.emplace_back(
        "--kubelet-metrics grants nodes/proxy, which also permits exec in any pod on the host: "
        "whoever gets this tenant's service account gets that");
  }
  if (tenantSpec.passesNodeChanges) {
    warnings.emplace_back(
        "--node-changes lets this tenant change the labels, taints and capacity of host nodes, "
        "which other tenants share");
  }
  if (tenantSpec.priorityCeiling().value_or(0) > 0)
    warnings.emplace_back(
        "--max-priority lets this tenant's pods preempt others' of less priority");
  if (!tenantSpec.syncedKinds.empty()) {
    warnings.emplace_back(
        "--sync-kind copies objects as they are, and the host's controllers act on them with their "
        "own rights");
  }
  if (tenantSpec.quota.empty())
    warnings.emplace_back("this tenant has no quota, and can fill the host; give --quota default");
  if (tenantSpec.podSecurity == "privileged")
    warnings.emplace_back(
        "--pod-security privileged lets this tenant's pods take over their nodes");
  return warnings;
}

}  // namespace postern::tenant
