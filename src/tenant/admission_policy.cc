#include "tenant/admission_policy.h"

#include "async/concurrency.h"
#include "base/json_edit.h"
#include "tenant/names.h"

namespace postern::tenant {
namespace {

constexpr Duration kTimeToEnforce = 30s;

// A name that the policies refuse to anyone, so that they can be tried before any right is given.
std::string probeNameOf(const TenantSpec& tenantSpec) {
  return "postern-guard-probe" + Names(tenantSpec).namespaceSuffix();
}

// Limits what the tenant's account does with a right that RBAC can grant only cluster-wide.
struct Guard {
  void add(const std::string& expression, const std::string& message) {
    checks.push_back(json::filledIn(
        R"({"expression": "$EXPRESSION", "message": "$MESSAGE", "reason": "Forbidden"})",
        {{"EXPRESSION", expression}, {"MESSAGE", message}}));
  }

  std::string name;
  std::string_view option;        // That needs it.
  std::vector<kube::Kind> kinds;  // The first is probed.
  json::Array checks;
};

// The names put into these expressions are DNS labels, which need no quoting.
std::string has(std::string_view object, std::string_view key, const std::string& value) {
  return fmt::format("{}.metadata.?labels[?'{}'].orValue('') == '{}'", object, key, value);
}

Guard guardOfNamespaces(const TenantSpec& tenantSpec) {
  Guard guard{admissionPolicyOf(tenantSpec.name),
              "--multi-namespace",
              {kube::kNamespaces, kRoleBindings, kube::kPolicies, kQuotas, kLimitRanges}};
  const std::string foreign = fmt::format("the namespace is not tenant {}'s", tenantSpec.name);
  guard.add(fmt::format("(variables.isNamespace ? request.name : request.namespace)"
                        ".matches('^vcluster-[0-9a-f]{{8}}{}$')",
                        Names(tenantSpec).namespaceSuffix()),
            foreign);
  guard.add(fmt::format("variables.isNamespace ? (oldObject == null || {}) : {}",
                        has("oldObject", kWorkloadsLabel, tenantSpec.name),
                        has("namespaceObject", kWorkloadsLabel, tenantSpec.name)),
            foreign);
  for (const auto& [key, value] : workloadLabels(tenantSpec)) {
    guard.add("!variables.isNamespace || object == null || " + has("object", key, value),
              fmt::format("the namespace must have the label {}={}", key, value));
  }
  guard.add(fmt::format("request.kind.kind != 'RoleBinding' || object == null || "
                        "(object.roleRef.kind == 'ClusterRole' && object.roleRef.name == '{}' && "
                        "object.subjects.all(s, s.kind == 'ServiceAccount' && s.name == '{}' && "
                        "s.namespace == '{}'))",
                        workloadRoleOf(tenantSpec.name), kAccount, tenantSpec.controlNamespace),
            "the tenant's account may bind only itself, and only to its own role");
  return guard;
}

Guard guardOfPriorities(const TenantSpec& tenantSpec, int32_t ceiling) {
  Guard guard{priorityPolicyOf(tenantSpec.name), "--max-priority", {kube::kPriorityClasses}};
  guard.add(fmt::format("request.name.matches('^postern-priority-[a-z0-9]+{}$') && "
                        "(oldObject == null || {})",
                        Names(tenantSpec).namespaceSuffix(),
                        has("oldObject", kOwnedByLabel, tenantSpec.name)),
            fmt::format("the class is not tenant {}'s", tenantSpec.name));
  guard.add(fmt::format("object == null || ({} && object.?value.orValue(0) <= {} && "
                        "!object.?globalDefault.orValue(false))",
                        has("object", kOwnedByLabel, tenantSpec.name), ceiling),
            fmt::format("the class must be no default, and have a value of at most {}", ceiling));
  return guard;
}

json::Value admissionPolicy(const TenantSpec& tenantSpec, const Guard& guard) {
  json::Array rules;
  for (const kube::Kind& kind : guard.kinds) {
    rules.push_back(json::filledIn(
        R"({"apiGroups": ["$GROUP"], "apiVersions": ["*"], "resources": ["$PLURAL"], "scope": "*",
            "operations": ["CREATE", "UPDATE", "DELETE"]})",
        {{"GROUP", kind.group()}, {"PLURAL", kind.plural}}));
  }
  // It must not fail for anyone else's request, which would then be refused.
  const std::string applies = fmt::format(
      "request.userInfo.?username.orValue('') == 'system:serviceaccount:{}:{}' || "
      "request.?name.orValue('') == '{}'",
      tenantSpec.controlNamespace, kAccount, probeNameOf(tenantSpec));
  return json::filledIn(R"({"spec": {
      "failurePolicy": "Fail",
      "matchConstraints": {
        "matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {},
        "resourceRules": "$RULES"},
      "matchConditions": [{"name": "tenant", "expression": "$APPLIES"}],
      "variables": [{"name": "isNamespace", "expression": "request.kind.kind == 'Namespace'"}],
      "validations": "$CHECKS"}})",
                        {{"APPLIES", applies}, {"RULES", rules}, {"CHECKS", guard.checks}});
}

Task<Result<>> untilPolicyRefuses(kube::Api& host, const TenantSpec& tenantSpec,
                                  const Guard& guard) {
  json::Value probe;
  json::put(probe, "/metadata/name", json::Value(probeNameOf(tenantSpec)));
  const std::string refusal = fmt::format("'{}'", guard.name);
  std::string last;
  for (const auto end = Clock::now() + kTimeToEnforce; Clock::now() < end;) {
    const auto made =
        co_await host.call("POST", guard.kinds.front().pathIn("") + "?dryRun=All", probe);
    if (!made && made.error().message.contains(refusal)) co_return {};
    last = made ? "a dry run that it forbids was accepted" : made.error().message;
    co_await sleepFor(100ms);
  }
  co_return fail(Fault::Timeout,
                 "the host does not enforce the ValidatingAdmissionPolicy {}, which {} needs: {}",
                 guard.name, guard.option, last);
}

Task<Result<>> install(OwnedObjects& own, const TenantSpec& tenantSpec, Guard guard) {
  const kube::ObjectName name{"", guard.name};
  CO_TRY(co_await own.put({kAdmissionPolicies, name}, admissionPolicy(tenantSpec, guard)));
  json::Value binding = json::filledIn(
      R"({"spec": {"policyName": "$NAME", "validationActions": ["Deny"]}})", {{"NAME", name.name}});
  CO_TRY(co_await own.put({kAdmissionPolicyBindings, name}, std::move(binding)));
  co_return co_await untilPolicyRefuses(own.host(), tenantSpec, guard);
}

}  // namespace

kube::Labels workloadLabels(const TenantSpec& tenantSpec) {
  kube::Labels labels = podSecurityLabels(tenantSpec.podSecurity);
  for (const std::string_view key : {kOwnedByLabel, kWorkloadsLabel, kTenantLabel})
    labels[std::string(key)] = tenantSpec.name;
  return labels;
}

Task<Result<>> installAdmissionPolicies(OwnedObjects& own, const TenantSpec& tenantSpec) {
  if (tenantSpec.isMultiNamespace)
    CO_TRY(co_await install(own, tenantSpec, guardOfNamespaces(tenantSpec)));
  if (const auto ceiling = tenantSpec.priorityCeiling())
    CO_TRY(co_await install(own, tenantSpec, guardOfPriorities(tenantSpec, *ceiling)));
  co_return {};
}

}  // namespace postern::tenant
