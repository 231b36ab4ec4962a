#include "tenant/sync/selectors.h"

#include "base/json_edit.h"

namespace postern::tenant::sync {

json::Value podSelectorOnHost(json::Value selector,
                              const std::optional<std::vector<std::string>>& namespaces,
                              const tenant::Names& names) {
  json::Object labels;
  for (const auto& [key, value] : kube::labelsAt(selector, "/matchLabels"))
    labels[names.labelKey(key)] = value;
  if (!labels.empty()) json::put(selector, "/matchLabels", std::move(labels));
  json::Array expressions(1, labelIn(tenant::kTenantLabel, {names.tenant()}));
  if (namespaces) expressions.push_back(labelIn(tenant::kNamespaceLabel, *namespaces));
  for (json::Value one : json::items(selector, "/matchExpressions")) {
    json::put(one, "/key", json::Value(names.labelKey(json::text(one, "/key"))));
    expressions.push_back(std::move(one));
  }
  json::put(selector, "/matchExpressions", std::move(expressions));
  return selector;
}

std::optional<std::vector<std::string>> namespacesSelectedBy(
    const json::Value& selector, const std::map<std::string, kube::Labels>& namespaces) {
  if (selector == json::Object()) return std::nullopt;
  std::vector<std::string> selected;
  for (const auto& [name, labels] : namespaces) {
    if (kube::selects(selector, labels)) selected.push_back(name);
  }
  return selected;
}

json::Value labelIn(std::string_view key, const std::vector<std::string>& values) {
  return json::Object{{"key", key}, {"operator", "In"}, {"values", json::arrayOf(values)}};
}

}  // namespace postern::tenant::sync
