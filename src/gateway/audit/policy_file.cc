// Reads a policy strictly: a misspelt key would silently widen its rule.
#include <algorithm>

#include "base/text.h"
#include "gateway/audit/policy.h"

namespace postern::gateway::audit {
namespace {

// Where a map is in its file.
struct MapPlace {
  [[nodiscard]] MapPlace item(std::string_view list, size_t index) const {
    return {lines, fmt::format("{}{}.{}.", prefix, list, index)};
  }

  const kube::KeyLines& lines;
  std::string prefix;
};

Result<> checkKeys(const json::Value& map, const MapPlace& place,
                   const std::vector<std::string>& known) {
  if (!map.is_object()) return fail(Fault::Invalid, "it must be a map of keys and values");
  for (const auto& entry : map.get_object()) {
    if (std::ranges::count(known, std::string_view(entry.key())) > 0) continue;
    return fail(Fault::Invalid, "{}unknown key \"{}\"; the nearest is \"{}\"",
                kube::placeOf(place.lines, place.prefix + std::string(entry.key())),
                printable(entry.key(), 80), kube::nearestKey(entry.key(), known));
  }
  return {};
}

Result<json::Array> listAt(const json::Value& map, const std::string& key) {
  const json::Value& list = json::at(map, "/" + key);
  if (list.is_null() || list.is_array()) return json::items(list, "");
  return fail(Fault::Invalid, "{} must be a list", key);
}

Result<Policy::Texts> textsAt(const json::Value& map, const std::string& key) {
  TRY_ASSIGN(const json::Array list, listAt(map, key));
  if (std::ranges::all_of(list, std::mem_fn(&json::Value::is_string))) return json::texts(list, "");
  return fail(Fault::Invalid, "{} must be a list of names", key);
}

Result<size_t> placeIn(const Names& names, std::string_view what, const std::string& name) {
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  return fail(Fault::Invalid, "{} \"{}\" is not one of: {}", what, printable(name, 80),
              joinWith({names.begin(), names.end()}, ", "));
}

// The policy's, which a rule's add to.
Result<Coverage> withOmissions(Coverage coverage, const json::Value& map) {
  TRY_ASSIGN(const Policy::Texts stages, textsAt(map, "omitStages"));
  for (const std::string& stage : stages) {
    TRY_ASSIGN(const size_t place, placeIn(kStageNames, "stage", stage));
    coverage.omittedStages.set(place);
  }
  if (json::at(map, "/omitManagedFields").is_null()) return coverage;
  const std::string omits = lowerCase(json::text(map, "/omitManagedFields"));
  coverage.omitsManagedFields = omits == "true";
  if (omits == "true" || omits == "false") return coverage;
  return fail(Fault::Invalid, "omitManagedFields must be true or false");
}

Result<Policy::Resources> readResources(const json::Value& map, const MapPlace& place) {
  TRY(checkKeys(map, place, {"group", "resources", "resourceNames"}));
  Policy::Resources set{json::text(map, "/group")};
  TRY_ASSIGN(set.resources, textsAt(map, "resources"));
  TRY_ASSIGN(set.names, textsAt(map, "resourceNames"));
  if (set.group != "*" && !set.group.empty() && !isDnsName(set.group)) {
    return fail(Fault::Invalid, "\"{}\" is not an API group", printable(set.group, 80));
  }
  if (set.names.empty() || !set.resources.empty()) return set;
  return fail(Fault::Invalid, "resourceNames needs resources");
}

Result<Policy::Rule> readRule(const json::Value& map, const MapPlace& place, Coverage inherited) {
  TRY(checkKeys(map, place,
                {"level", "users", "userGroups", "verbs", "resources", "namespaces",
                 "nonResourceURLs", "omitStages", "omitManagedFields"}));
  Policy::Rule rule;
  TRY_ASSIGN(rule.coverage, withOmissions(inherited, map));
  TRY_ASSIGN(const size_t level, placeIn(kLevelNames, "level", json::text(map, "/level")));
  rule.coverage.level = static_cast<Level>(level);
  TRY_ASSIGN(rule.users, textsAt(map, "users"));
  TRY_ASSIGN(rule.groups, textsAt(map, "userGroups"));
  TRY_ASSIGN(rule.verbs, textsAt(map, "verbs"));
  TRY_ASSIGN(rule.namespaces, textsAt(map, "namespaces"));
  TRY_ASSIGN(rule.paths, textsAt(map, "nonResourceURLs"));
  TRY_ASSIGN(const json::Array sets, listAt(map, "resources"));
  for (const json::Value& set : sets) {
    const MapPlace inner = place.item("resources", rule.resources.size());
    TRY_ASSIGN(rule.resources.emplace_back(), readResources(set, inner));
  }
  for (const std::string& path : rule.paths) {
    if (path == "*" || (path.starts_with('/') && path.find('*') >= path.size() - 1)) continue;
    return fail(Fault::Invalid, "\"{}\" must start with /, and may have a * only at its end",
                printable(path, 80));
  }
  if (rule.paths.empty() || (rule.resources.empty() && rule.namespaces.empty())) return rule;
  return fail(Fault::Invalid, "nonResourceURLs cannot go with resources or namespaces");
}

}  // namespace

Result<Policy> Policy::parse(const json::Value& document, const kube::KeyLines& lines) {
  const MapPlace top{lines};
  TRY(checkKeys(document, top,
                {"apiVersion", "kind", "metadata", "rules", "omitStages", "omitManagedFields"}));
  if (json::text(document, "/apiVersion") != "audit.k8s.io/v1" ||
      json::text(document, "/kind") != "Policy") {
    return fail(Fault::Invalid, "it must have apiVersion audit.k8s.io/v1 and kind Policy");
  }
  TRY_ASSIGN(const Coverage inherited, withOmissions({}, document));
  TRY_ASSIGN(const json::Array rules, listAt(document, "rules"));
  if (rules.empty()) return fail(Fault::Invalid, "it has no rules");
  Policy policy;
  for (const json::Value& map : rules) {
    auto rule = readRule(map, top.item("rules", policy.rules.size()), inherited);
    if (!rule) return rule.error().within("rule {}", policy.rules.size() + 1);
    policy.rules.push_back(*std::move(rule));
  }
  return policy;
}

}  // namespace postern::gateway::audit
