#pragma once

#include "tunnel/konnectivity/agent_pool.h"
#include "tunnel/registry.h"
#include "tunnel/routing_table.h"

namespace postern::tunnel {

// How one target is to be dialled.
struct Plan {
  Route route;
  // The rest is for Route::Action::Tunnel.
  std::string carrier;  // For messages: "node shop".
  Result<std::shared_ptr<Tunnel>> tunnel;
  std::optional<HostPort> secondAddress;  // For when the route's fails.
  Clock::time_point notBefore;
};

// The routing table and every kind of tunnel. Lives on the control loop, and does no I/O.
struct Directory {
  explicit Directory(Policy policy) : table(std::move(policy)) {}

  // The table says whose the target is. This chooses what carries it.
  [[nodiscard]] Plan plan(const HostPort& target) const;
  // Ends a node's tunnels that do not end with its keys: SSH, and a Konnectivity agent on it.
  void hangUpUnkeyed(const std::string& node, const std::string& reason);

  RoutingTable table;
  Registry agents{"its agent has not connected since the server started"};
  Registry ssh{"its SSH connection is being opened"};
  konnectivity::AgentPool konnectivity;
};

}  // namespace postern::tunnel
