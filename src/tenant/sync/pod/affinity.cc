// A pod's rules about other pods, made to mean the same pods on the host, and none of anyone
// else's.

#include <algorithm>

#include "base/json_edit.h"
#include "tenant/sync/pod/spec.h"
#include "tenant/sync/selectors.h"

namespace postern::tenant::sync {
namespace {

// Nothing stands for all of them, those to come included.
std::optional<std::vector<std::string>> namespacesOf(const json::Value& term,
                                                     const std::string& own,
                                                     const PodInputs& inputs) {
  std::vector<std::string> names = json::texts(term, "/namespaces");
  const json::Value& selector = json::at(term, "/namespaceSelector");
  if (selector.is_null()) return names.empty() ? std::vector{own} : names;
  const auto selected = namespacesSelectedBy(selector, inputs.namespaces);
  if (!selected) return std::nullopt;
  names.insert(names.end(), selected->begin(), selected->end());
  return names;
}

// An API server merges these into the selector, and refuses to do so twice.
void translateLabelKeys(json::Value& term, const tenant::Names& names) {
  std::set<std::string> inSelector;
  for (const json::Value& one : json::items(term, "/labelSelector/matchExpressions"))
    inSelector.insert(json::text(one, "/key"));
  for (const std::string_view list : {"/matchLabelKeys", "/mismatchLabelKeys"}) {
    json::Array unmerged;
    for (const std::string& key : json::texts(term, list)) {
      if (!inSelector.contains(key)) unmerged.emplace_back(names.labelKey(key));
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
  translateLabelKeys(term, inputs.names);
  json::put(term, "/labelSelector",
            podSelectorOnHost(json::at(term, "/labelSelector"), namespaces, inputs.names));
  if (inputs.tenantSpec.isMultiNamespace && namespaces != std::vector{own}) {
    json::put(term, "/namespaceSelector/matchExpressions",
              json::Array(1, labelIn(tenant::kTenantLabel, {inputs.tenantSpec.name})));
  }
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
