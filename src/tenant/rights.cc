#include "tenant/rights.h"

#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/admission_policy.h"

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

json::Array workloadRules(const TenantSpec& tenantSpec) {
  json::Array rules;
  rules.push_back(rbacRule("get list watch create update patch delete",
                           "pods configmaps secrets services endpoints persistentvolumeclaims"));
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

json::Array clusterRules(const TenantSpec& tenantSpec) {
  json::Array rules;
  if (tenantSpec.isMultiNamespace) {
    // RBAC cannot say "only in namespaces with such a name". The admission policy does.
    rules.push_back(rbacRule("get list watch create patch delete", "namespaces"));
    rules.push_back(rbacRule("create patch", "rolebindings", kRbacGroup, kWorkloadBinding));
    rules.push_back(rbacRule("bind", "clusterroles", kRbacGroup, workloadRoleOf(tenantSpec.name)));
    rules.push_back(
        rbacRule("create patch", "networkpolicies", "networking.k8s.io", kIsolationPolicy));
  }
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

  if (tenantSpec.isMultiNamespace) CO_TRY(co_await installAdmissionPolicy(own, tenantSpec));
  const kube::ObjectName wide{"", clusterRoleOf(tenantSpec.name)};
  json::Array rules = clusterRules(tenantSpec);
  if (rules.empty()) {
    CO_TRY(co_await own.remove({kClusterBindings, wide}));
    CO_TRY(co_await own.remove({kClusterRoles, wide}));
    co_return {};
  }
  CO_TRY(co_await own.put({kClusterRoles, wide}, roleWith(std::move(rules))));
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
  if (tenantSpec.podSecurity == "privileged")
    warnings.emplace_back(
        "--pod-security privileged lets this tenant's pods take over their nodes");
  return warnings;
}

}  // namespace postern::tenant
