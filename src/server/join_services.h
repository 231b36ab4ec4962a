#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "net/pki/expiry.h"
#include "nodes/join/server/node_lifecycle.h"
#include "nodes/join/server/static_files.h"
#include "routing/dial_dispatcher.h"
#include "server/credential_manager.h"
#include "server/startup.h"
#include "server/temporary_token.h"

namespace postern::server {

// The part of a server that decides which machines are nodes: their records, the tokens, and what
// works on them. Lives on the control loop.
class JoinServices {
 public:
  struct Hooks {
    // For each changed record, with null for one that is gone.
    std::function<void(const std::string& name, const store::SharedRecord&)> onRecord;
    // Whether no other server has newer secrets.
    std::function<Task<bool>()> hasNewestSecrets;
  };

  // Takes the startup's stores. `api` is null with no Kubernetes. The rest must outlive it.
  JoinServices(const Config& config, Startup& startup, CredentialManager& credentials,
               routing::DialDispatcher& dispatcher, kube::Api* api, Hooks hooks);

  // The steps of a start, in this order. Only the first needs no API server.
  Task<> loadClaimsOnDisk();
  Task<> loadRecords();
  Task<> loadTokens();
  // Once the routes are loaded too. Never ends.
  Task<> run();
  void stop() { background_.cancelAll(); }

  // After the servers' secrets have changed, and once at the start.
  void useSecrets();
  std::vector<auth::Route> routes(const join::StockAgentSettings& stockAgentSettings,
                                  const Published<join::Servers>& servers);
  // Adds the end of the nodes' first certificate to end.
  void addExpiry(pki::Expiries& all) const;

  store::Records& records() { return records_; }
  join::NodeLifecycle& nodes() { return nodes_; }

 private:
  std::unique_ptr<store::NodeBackend> recordsInCluster(kube::Api& api);
  void noteRecord(const std::string& name, const store::SharedRecord& record);
  void noteAgentStart(const std::string& name);

  const Config& config_;
  CredentialManager& credentials_;
  routing::DialDispatcher& dispatcher_;
  Hooks hooks_;
  std::multiset<WallTime> expiries_;  // The first of each record in the routing table.

  join::Passwords passwords_;
  store::Records records_;
  std::unique_ptr<store::Records> onDisk_;  // With Kubernetes.
  join::ClockCheck clock_;
  join::TokenManager tokens_;
  TemporaryToken temporaryToken_;
  join::NodeLifecycle nodes_;
  join::StaticFiles staticFiles_;
  TaskSet background_;
};

}  // namespace postern::server
