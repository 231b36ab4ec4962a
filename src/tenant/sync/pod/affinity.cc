// A pod's rules about other pods, made to mean the same pods on the host, and none of anyone
// else's.

#include <algorithm>

#include "base/json_edit.h"
#include "tenant/sync/pod/spec.h"

namespace postern::tenant::sync {
namespace {

json::Value requirement(std::string_view key, const std::vector<std::string>& values) {
  return json::Object{{"key", key}, {"operator", "In"}, {"values", json::arrayOf(values)}};
}

// Nothing stands for all of them, those to come included.
std::optional<std::vector<std::string>> namespacesOf(const json::Value& term,
                                                     const std::string& own,
                                                     const PodInputs& inputs) {
  std::vector<std::string> names = json::texts(term, "/namespaces");
  const json::Value& selector = json::at(term, "/namespaceSelector");
  if (selector.is_null()) return names.empty() ? std::vector{own} : names;
  if (selector == json::Object()) return std::nullopt;
  for (const auto& [name, labels] : inputs.namespaces) {
    if (kube::selects(selector, labels)) names.push_back(name);
  }
  return names;
}

void translateKeys(json::Value& term, const tenant::Names& names) {
  json::Object labels;
  for (const auto& [key, value] : kube::labelsAt(term, "/labelSelector/matchLabels"))
    labels[names.labelKey(key)] = value;
  if (!labels.empty()) json::put(term, "/labelSelector/matchLabels", std::move(labels));
  std::set<std::string> inSelector;
  json::forEach(term, "/labelSelector/matchExpressions/*/key", [&](json::Value& key) {
    key = *inSelector.insert(names.labelKey(json::text(key, ""))).first;
  });
  // An API server merges these into the selector, and refuses to do so twice.
  for (const std::string_view list : {"/matchLabelKeys", "/mismatchLabelKeys"}) {
    json::Array unmerged;
    for (const std::string& key : json::texts(term, list)) {
      if (!inSelector.contains(names.labelKey(key))) unmerged.emplace_back(names.labelKey(key));
    }
    json::remove(term, {list});
    prependTo(term, list, std::move(unmerged));
  }
}

void scopeTerm(json::Value& term, const std::string& own, const PodInputs& inputs) {
  const auto namespaces = namespacesOf(term, own, inputs);
  json::remove(term, {"/namespaces", "/namespaceSelector"});
  if (json::at(term, "/labelSelector").is_null() || (namespaces && namespaces->empty())) {
    // No selector selects no pod.
    json::remove(term, {"/labelSelector", "/matchLabelKeys", "/mismatchLabelKeys"});
    return;
  }
  translateKeys(term, inputs.names);
  json::Array scope(1, requirement(tenant::kTenantLabel, {inputs.tenantSpec.name}));
  if (inputs.tenantSpec.isMultiNamespace && namespaces != std::vector{own})
    json::put(term, "/namespaceSelector/matchExpressions", scope);
  if (namespaces) scope.push_back(requirement(tenant::kNamespaceLabel, *namespaces));
  prependTo(term, "/labelSelector/matchExpressions", std::move(scope));
}

}  // namespace

void scopeAffinity(json::Value& spec, const std::string& inNamespace, const PodInputs& inputs) {
  const auto scope = [&](json::Value& term) { scopeTerm(term, inNamespace, inputs); };
  for (const std::string rules : {"/affinity/podAffinity", "/affinity/podAntiAffinity"}) {
    json::forEach(spec, rules + "/requiredDuringSchedulingIgnoredDuringExecution/*", scope);
    json::forEach(
        spec, rules + "/preferredDuringSchedulingIgnoredDuringExecution/*/podAffinityTerm", scope);
  }
  json::forEach(spec, "/topologySpreadConstraints/*", scope);
}

}  // namespace postern::tenant::sync
