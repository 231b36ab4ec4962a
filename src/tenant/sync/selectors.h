#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tenant/names.h"

// A tenant's label selectors, made to mean the same pods on the host, and none of anyone else's.
namespace postern::tenant::sync {

// With no list of the tenant's namespaces, it is for all of them, and those to come.
json::Value podSelectorOnHost(json::Value selector,
                              const std::optional<std::vector<std::string>>& namespaces,
                              const tenant::Names& names);

// Nothing for a selector that takes all.
std::optional<std::vector<std::string>> namespacesSelectedBy(
    const json::Value& selector, const std::map<std::string, kube::Labels>& namespaces);

json::Value labelIn(std::string_view key, const std::vector<std::string>& values);

}  // namespace postern::tenant::sync
