#pragma once

#include "tenant/sync/syncer.h"

namespace postern::tenant::sync {

// Whether it keeps tenants off a node. `others` are the operator's keys.
bool isProtectedTaint(const std::string& key, const std::vector<std::string>& others);

// Refuses what the host's Pod Security lets pass, but a tenant must not have.
Result<> vetPodSpec(const json::Value& spec, const Settings& settings);
// What else keeps a pod from getting a copy. It says nothing against one that it has.
Result<> vetNewPodSpec(const json::Value& spec);

}  // namespace postern::tenant::sync
