#include "tenant/admission_policy.h"

#include "async/concurrency.h"
#include "base/json_edit.h"
#include "tenant/names.h"

namespace postern::tenant {
namespace {

constexpr Duration kTimeToEnforce = 30s;

// A namespace that the admission policy refuses to anyone, so that it can be tried before any right
// is given.
std::string probeNamespaceOf(const TenantSpec& tenantSpec) {
  return "postern-guard-probe" + Names(tenantSpec).namespaceSuffix();
}

// The names put into these expressions are DNS labels, which need no quoting.
json::Array policyValidations(const TenantSpec& tenantSpec) {
  json::Array checks;
  const auto add = [&](const std::string& expression, const std::string& message) {
    checks.push_back(json::filledIn(
        R"({"expression": "$EXPRESSION", "message": "$MESSAGE", "reason": "Forbidden"})",
        {{"EXPRESSION", expression}, {"MESSAGE", message}}));
  };
  const auto has = [](std::string_view object, std::string_view key, const std::string& value) {
    return fmt::format("{}.metadata.?labels[?'{}'].orValue('') == '{}'", object, key, value);
  };
  const std::string foreign = fmt::format("the namespace is not tenant {}'s", tenantSpec.name);
  add(fmt::format("(variables.isNamespace ? request.name : request.namespace)"
                  ".matches('^vcluster-[0-9a-f]{{8}}{}$')",
                  Names(tenantSpec).namespaceSuffix()),
      foreign);
  add(fmt::format("variables.isNamespace ? (oldObject == null || {}) : {}",
                  has("oldObject", kWorkloadsLabel, tenantSpec.name),
                  has("namespaceObject", kWorkloadsLabel, tenantSpec.name)),
      foreign);
  for (const auto& [key, value] : workloadLabels(tenantSpec)) {
    add("!variables.isNamespace || object == null || " + has("object", key, value),
        fmt::format("the namespace must have the label {}={}", key, value));
  }
  add(fmt::format("request.kind.kind != 'RoleBinding' || object == null || "
                  "(object.roleRef.kind == 'ClusterRole' && object.roleRef.name == '{}' && "
                  "object.subjects.all(s, s.kind == 'ServiceAccount' && s.name == '{}' && "
                  "s.namespace == '{}'))",
                  workloadRoleOf(tenantSpec.name), kAccount, tenantSpec.controlNamespace),
      "the tenant's account may bind only itself, and only to its own role");
  return checks;
}

json::Value admissionPolicy(const TenantSpec& tenantSpec) {
  // It must not fail for anyone else's request, which would then be refused.
  const std::string applies = fmt::format(
      "request.userInfo.?username.orValue('') == 'system:serviceaccount:{}:{}' || "
      "request.?name.orValue('') == '{}'",
      tenantSpec.controlNamespace, kAccount, probeNamespaceOf(tenantSpec));
  return json::filledIn(R"({"spec": {
      "failurePolicy": "Fail",
      "matchConstraints": {
        "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {},
        "resourceRules": [{
          "apiGroups": ["", "rbac.authorization.k8s.io", "networking.k8s.io"],
          "apiVersions": ["*"], "scope": "*",
          "operations": ["CREATE", "UPDATE", "DELETE"],
          "resources": ["namespaces", "rolebindings", "networkpolicies"]}]},
      "matchConditions": [{"name": "tenant", "expression": "$APPLIES"}],
      "variables": [{"name": "isNamespace", "expression": "request.kind.kind == 'Namespace'"}],
      "validations": "$CHECKS"}})",
                        {{"APPLIES", applies}, {"CHECKS", policyValidations(tenantSpec)}});
}

Task<Result<>> untilPolicyRefuses(kube::Api& host, const TenantSpec& tenantSpec) {
  json::Value probe;
  json::put(probe, "/metadata/name", json::Value(probeNamespaceOf(tenantSpec)));
  const std::string refusal = fmt::format("'{}'", admissionPolicyOf(tenantSpec.name));
  std::string last;
  for (const auto end = Clock::now() + kTimeToEnforce; Clock::now() < end;) {
    const auto made =
        co_await host.call("POST", kube::kNamespaces.pathIn("") + "?dryRun=All", probe);
    if (!made && made.error().message.contains(refusal)) co_return {};
    last = made ? "a dry run that it forbids was accepted" : made.error().message;
    co_await sleepFor(100ms);
  }
  co_return fail(Fault::Timeout,
                 "the host does not enforce the ValidatingAdmissionPolicy {}, which "
                 "--multi-namespace needs: {}",
                 admissionPolicyOf(tenantSpec.name), last);
}

}  // namespace

kube::Labels workloadLabels(const TenantSpec& tenantSpec) {
  kube::Labels labels = podSecurityLabels(tenantSpec.podSecurity);
  for (const std::string_view key : {kOwnedByLabel, kWorkloadsLabel, kTenantLabel})
    labels[std::string(key)] = tenantSpec.name;
  return labels;
}

Task<Result<>> installAdmissionPolicy(OwnedObjects& own, const TenantSpec& tenantSpec) {
  const kube::ObjectName name{"", admissionPolicyOf(tenantSpec.name)};
  CO_TRY(co_await own.put({kAdmissionPolicies, name}, admissionPolicy(tenantSpec)));
  json::Value binding = json::filledIn(
      R"({"spec": {"policyName": "$NAME", "validationActions": ["Deny"]}})", {{"NAME", name.name}});
  CO_TRY(co_await own.put({kAdmissionPolicyBindings, name}, std::move(binding)));
  co_return co_await untilPolicyRefuses(own.host(), tenantSpec);
}

}  // namespace postern::tenant
