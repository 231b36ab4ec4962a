#pragma once

#include <map>
#include <set>
#include <string>

#include "base/json.h"

// Postern's part in a NetworkPolicy that someone else owns. An annotation says which ranges Postern
// added, so that it prunes those and no others. These rules do no I/O.
namespace postern::approval {

using Ranges = std::set<std::string>;
// By the node that they are there for, or by several with commas.
using RangesByNode = std::map<std::string, Ranges>;

struct PolicyEdit {
  json::Value patch;  // Null if the policy is right as it is.
  Ranges added;
  Ranges removed;
};

// Has each 0.0.0.0/0 and ::/0 of the egress rules except these ranges.
Result<PolicyEdit> exceptFromEgress(const json::Value& policy, const Ranges& ranges);

// Has the first ingress rule allow these sources.
Result<PolicyEdit> allowInIngress(const json::Value& policy, const RangesByNode& sources);
// Those of the last such edit.
RangesByNode sourcesAllowedIn(const json::Value& policy);

}  // namespace postern::approval
