#pragma once

#include "base/json.h"
#include "routing/policy.h"

namespace postern::join {

struct AgentPorts {
  uint16_t supervisor;
  uint16_t api;
};

// Kubernetes and Postern's agent take ranges of different families, and k3s's agent does not.
Result<> checkRangeFamilies(const routing::Policy& policy);

// The answer to /v1-PROGRAM/config, by k3s's names. `given` is the user's object, or null.
Result<json::Object> agentConfig(const routing::Policy& policy, AgentPorts ports,
                                 const json::Value& given);

}  // namespace postern::join
