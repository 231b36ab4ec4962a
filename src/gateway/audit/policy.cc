#include "gateway/audit/policy.h"

#include <algorithm>

namespace postern::gateway::audit {
namespace {

template <typename Items, typename Test>
bool emptyOrAny(const Items& items, Test test) {
  return items.empty() || std::ranges::any_of(items, test);
}

bool emptyOrHas(const Policy::Texts& texts, const std::string& wanted) {
  return emptyOrAny(texts, [&](const std::string& text) { return text == wanted; });
}

bool coversResource(const Policy::Resources& set, const kube::RequestInfo& info) {
  const auto fits = [&](const std::string& pattern) {
    return pattern == "*" || pattern == info.resourcePath() || pattern == info.resource + "/*" ||
           (!info.subresource.empty() && pattern == "*/" + info.subresource);
  };
  return (set.group == info.group || set.group == "*") && emptyOrAny(set.resources, fits) &&
         emptyOrHas(set.names, info.name);
}

bool coversPath(std::string_view pattern, std::string_view path) {
  return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1))
                                : path == pattern;
}

bool matches(const Policy::Rule& rule, const auth::User& user, const kube::RequestInfo& info) {
  if (!emptyOrHas(rule.users, user.name) || !emptyOrHas(rule.verbs, info.verb) ||
      !emptyOrAny(rule.groups, [&](const std::string& group) { return user.inGroup(group); })) {
    return false;
  }
  if (info.isResource) {
    return rule.paths.empty() && emptyOrHas(rule.namespaces, info.inNamespace) &&
           emptyOrAny(rule.resources, [&](const auto& set) { return coversResource(set, info); });
  }
  return rule.namespaces.empty() && rule.resources.empty() &&
         emptyOrAny(rule.paths, [&](const auto& path) { return coversPath(path, info.path); });
}

}  // namespace

Coverage Policy::coverageOf(const auth::User& user, const kube::RequestInfo& info) const {
  for (const Rule& rule : rules) {
    if (matches(rule, user, info)) return rule.coverage;
  }
  return {};
}

}  // namespace postern::gateway::audit
