#pragma once

#include "async/single_writer.h"
#include "kube/api.h"
#include "routing/konnectivity_agents.h"
#include "routing/routing_table.h"
#include "routing/tunnel_registry.h"

namespace postern::routing {

constexpr size_t kMostServers = 64;

// Whose tunnels may carry a dial. One that has been relayed is never relayed again.
enum class Reach : uint8_t { AnyServer, ThisServer };

// How one target is to be dialled.
struct Plan {
  Route route;
  // The rest is for Route::Action::Tunnel.
  std::string carrier;  // For messages: "node shop".
  Result<std::shared_ptr<tunnel::Tunnel>> tunnel;
  std::optional<HostPort> secondAddress;  // For when the route's fails.
  Clock::time_point notBefore;
  bool isAgents = false;       // The tunnel is that of the node's own agent.
  bool isNodes = false;        // It is that, or the node's own SSH connection.
  store::SharedRecord record;  // The node's, if the tunnel is its agent's.
};

// The routing table and every kind of tunnel. Does no I/O.
struct Directory {
  explicit Directory(Policy policy) : table(std::move(policy)) {}

  // The table says whose the target is. This chooses what carries it.
  [[nodiscard]] Plan plan(const HostPort& target, Reach reach = Reach::AnyServer,
                          Turn turn = Turn::Take) const;
  // Host checks go to the node's own agent on Postern's tunnel, and never another way.
  [[nodiscard]] Plan planInspection(const std::string& node, Reach reach) const;
  [[nodiscard]] Result<std::shared_ptr<tunnel::Tunnel>> agentOf(
      const std::string& node, Reach reach = Reach::AnyServer) const;
  // Or stalled, on any server. The clock's beginning if none has.
  [[nodiscard]] Clock::time_point agentLastEnded(const std::string& node) const;
  // The newest of those that the node had before `newer`, on any server. Null if there is none.
  [[nodiscard]] std::shared_ptr<tunnel::Tunnel> agentBefore(const std::string& node,
                                                            const tunnel::Tunnel& newer) const;
  // Ends a node's tunnels that do not end with its keys: SSH, and a Konnectivity agent on it.
  void hangUpUnkeyed(const std::string& node, const std::string& reason);

  RoutingTable table;
  TunnelRegistry agents{"its agent has not connected since the server started"};
  TunnelRegistry ssh{"its SSH connection is being opened"};
  KonnectivityAgents konnectivity;

  // The same, as other servers hold them.
  struct Relayed {
    TunnelRegistry agents{"", kMostServers};
    TunnelRegistry ssh{"", kMostServers};
    KonnectivityAgents konnectivity;
    // By the holder's name. Each sends on the calling loop's own connections.
    std::map<std::string, kube::Api::Sender> servers;
  } relayed;
};

// The control loop writes it, and each worker reads it to plan its dials. A copy for each worker
// would multiply a large cluster's memory by the cores, and lag behind a revocation.
using SharedDirectory = SingleWriter<Directory>;

}  // namespace postern::routing
