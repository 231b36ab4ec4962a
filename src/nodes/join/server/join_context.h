#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "base/published.h"
#include "nodes/join/server/issuer.h"
#include "nodes/join/server/rules.h"
#include "nodes/join/server/token_manager.h"
#include "routing/routing_table.h"

namespace postern::join {

// The stores and settings that the classes of this folder work on. What it refers to outlives them,
// and belongs to the control loop.
struct JoinContext {
  store::Records& records;
  const routing::RoutingTable& table;
  Passwords& passwords;
  TokenManager& tokens;
  const ClockCheck& clock;
  const Published<Issuer>& issuer;
  Admission admission;
  Duration claimLifetime;
  // Both are null with no Kubernetes. There are then no Nodes or Services to protect.
  kube::Api* api;
  store::Records* onDisk;  // Claims that are not in the cluster yet.
  // Calls the table's function of that name.
  std::function<void(const std::string& node)> noteAgentStart;
  Loop& control = Loop::current();
  size_t mostNodes = 200'000;
};

}  // namespace postern::join
