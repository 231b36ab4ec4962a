#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

// The host names of a tenant's Ingresses. The operator gives a name, or *.DOMAIN for every name
// below that domain.
namespace postern::tenant {

inline bool isHostPattern(std::string_view pattern) {
  return isDnsName(pattern.starts_with("*.") ? pattern.substr(2) : pattern);
}

// The name may be a pattern too.
inline bool coversHost(std::string_view pattern, std::string_view name) {
  return pattern.starts_with("*.") ? name.ends_with(pattern.substr(1)) : pattern == name;
}

inline bool mayServeHost(const std::vector<std::string>& patterns, std::string_view name) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& one) { return coversHost(one, name); });
}

}  // namespace postern::tenant
