#pragma once

#include <string>

#include "fleet/history_file.h"
#include "ha/peers/mesh.h"
#include "routing/dial_dispatcher.h"
#include "server/admin/relayed_health.h"

namespace postern::server {

// Gives the nodes' histories their events, their file and the other servers. On the control loop.
class FleetServices {
 public:
  // Both must outlive it.
  FleetServices(const std::string& dataDir, routing::DialDispatcher& dispatcher, peers::Mesh& mesh);
  ~FleetServices();

  // Before the records are loaded, and so before the first tunnel.
  Task<> start();
  // Once the tunnels have ended.
  Task<> stop();

  fleet::Histories& histories() { return histories_; }
  admin::RelayedHealth& relayedHealth() { return relayedHealth_; }

 private:
  Task<> keepBeating();

  routing::DialDispatcher& dispatcher_;
  peers::Mesh& mesh_;
  fleet::Histories histories_;
  fleet::HistoryFile file_;
  admin::RelayedHealth relayedHealth_;
  TaskSet background_;
};

}  // namespace postern::server
