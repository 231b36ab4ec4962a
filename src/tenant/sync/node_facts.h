#pragma once

#include <string>
#include <vector>

#include "base/json.h"

// What a tenant may know of a host's Node: enough to schedule by, and nothing of who else uses it.
namespace postern::tenant::sync {

// In the form of a Node. It stays the same while only heartbeats come.
json::Value factsOfNode(const json::Value& onHost, const std::vector<std::string>& protectedTaints);

// Whether tenants' pods may run there, as they may not on a quarantined or control-plane node.
bool isForTenants(const json::Value& facts);

// What the tenant has added to its Node stays.
void applyFacts(const json::Value& facts, json::Value& node);

}  // namespace postern::tenant::sync
