#pragma once

#include "auth/router.h"
#include "nodes/join/server/node_lifecycle.h"
#include "nodes/join/server/static_files.h"
#include "routing/dial_dispatcher.h"

namespace postern::join {

// What stock agents are told.
struct StockAgentSettings {
  std::string config;
  // Where they open their tunnels, if not at each endpoint of the kubernetes Service.
  std::optional<HostPort> server;
};

// What agents are told of the cluster's servers.
struct Servers {
  bool operator==(const Servers&) const = default;

  std::vector<HostPort> all;      // Empty if there is only one.
  std::vector<HostPort> serving;  // Those with an advertised address that are up, and not draining.
};

// k3s's routes for agents, under /v1-PROGRAM, and Postern's own for a kubelet. They may be served
// on any loop. The arguments must outlive them.
std::vector<auth::Route> routes(NodeLifecycle& nodes, const routing::DialDispatcher& dispatcher,
                                const StockAgentSettings& stockAgentSettings,
                                const Published<Servers>& servers, StaticFiles& staticFiles);

}  // namespace postern::join
