#pragma once

#include <functional>

#include "agent/redialer.h"
#include "agent/route_watch.h"
#include "agent/servers.h"
#include "tunnel/native/resumption/agent_streams.h"

namespace postern::agent {

// What one tunnel hands on to the next: the streams, and what is known of the way to the servers.
struct Uplink {
  // A server, as this node.
  using EndpointAt = std::function<http::Endpoint(const Server&)>;

  Uplink(Network& network, const Config& itsConfig, Servers& itsServers, EndpointAt reach);

  // How long to wait for `changed`, after a loss or a failure, before trying again.
  Duration nextPause();
  // No tunnel is opened after this.
  void stop();

  const Config& config;
  Servers& servers;
  EndpointAt endpointAt;
  tunnel::native::AgentStreams streams;
  Redialer redialer;
  RouteWatch route;
  Signal changed;           // A tunnel, the route, or `isStopping`.
  bool isStopping = false;  // The agent's files are then its successor's.
  Latch closing;            // Ends the tunnels in good order.
  WaitGroup tunnels;
};

}  // namespace postern::agent
