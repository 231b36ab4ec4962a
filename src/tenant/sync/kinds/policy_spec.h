#pragma once

#include <map>
#include <string>

#include "tenant/isolation.h"
#include "tenant/names.h"

namespace postern::tenant::sync {

// What a NetworkPolicy's copy depends on besides the policy.
struct PolicyInputs {
  const tenant::Names& names;
  const tenant::Fence& fence;
  const std::map<std::string, kube::Labels>& namespaces;
  // Of the Services by which pods reach them.
  std::optional<Ip> apiAddress;
  std::optional<Ip> dnsAddress;
};

// The spec of its copy, which allows what both the policy and the fence do. A short rule may become
// a long one, so the size of that spec is bounded.
Result<json::Value> policySpecOnHost(const json::Value& policy, const PolicyInputs& inputs);

}  // namespace postern::tenant::sync
