#pragma once

#include "base/metrics.h"
#include "ha/peers/link.h"
#include "ha/peers/peer_leases.h"
#include "ha/peers/tunnel_announcer.h"
#include "routing/dial_dispatcher.h"

// ha/peers/ lets several servers act as one, though a node's tunnel ends at only one of them. They
// find each other through Leases and announce their tunnels to each other, and a dial is relayed to
// the server that holds its tunnel.

namespace postern::peers {

// This server among the others: it links to each, and announces its tunnels to them. Lives on the
// control loop.
class Mesh {
 public:
  using Links = std::map<HostPort, Link>;

  // `hosts` are the names and addresses in its certificate. With no `api` it stays alone.
  Mesh(Network& network, routing::DialDispatcher& dispatcher, kube::Api* api, ServerState own,
       std::vector<std::string> hosts);

  // Before start(), and whenever the server's certificate for links changes.
  void useContext(const tls::Context& context);
  // Ends once every listed server has answered, failed or had a few seconds.
  Task<> start();
  // While the loops still run.
  void stop();

  [[nodiscard]] const ServerState& own() const { return announcer_.serverState(); }
  void editOwn(const std::function<void(ServerState&)>& edit);
  // They may change at any wait.
  [[nodiscard]] const Links& links() const { return links_; }
  [[nodiscard]] bool isAnotherServing() const;
  // Ready or not, since a balancer may hear that it is before this server does.
  [[nodiscard]] bool isAnotherStaying() const;
  Signal& changed() { return changed_; }

  Result<std::unique_ptr<Stream>> subscribe() { return announcer_.subscribe(); }
  // For `postern peer`.
  [[nodiscard]] json::Object list() const;
  Task<Result<>> remove(HostPort address);
  void report(metrics::Report& report) const;

 private:
  Task<> followPeerLeases();
  void matchPeerLeases();
  void onLink(const HostPort& address);

  Network& network_;
  routing::DialDispatcher& dispatcher_;
  TunnelAnnouncer announcer_;
  std::optional<tls::Context> context_;
  Signal changed_;
  std::optional<PeerLeases> peerLeases_;
  Links links_;
  TaskSet background_;
};

}  // namespace postern::peers
