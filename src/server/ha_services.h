#pragma once

#include <memory>
#include <vector>

#include "gateway/upstream/pool.h"
#include "ha/peers/mesh.h"
#include "ha/rotation/ca_rotation.h"
#include "ha/rotation/encryption.h"
#include "ha/rotation/secret_replicator.h"
#include "server/credential_manager.h"
#include "server/server_advertiser.h"
#include "server/startup.h"

namespace postern::server {

// The part of a server that makes it one of several: its links to the others, the secrets that they
// share, and what agents are told of them. Lives on the control loop.
class HaServices {
 public:
  // All of it outlives the services.
  struct Parts {
    const Config& config;
    const Startup& startup;
    Network& network;
    CredentialManager& credentials;
    routing::DialDispatcher& dispatcher;
    store::Records& records;
    // Both are null with no Kubernetes.
    gateway::Pool* pool;
    kube::Api* api;
  };

  explicit HaServices(const Parts& parts);

  // Ends once this server has tried the others, and has their newest secrets.
  Task<> meetOthers();
  // Tells the others that this one is ready, and begins its share of the common work.
  void announceReady();
  void stop() { background_.cancelAll(); }

  std::vector<auth::Route> routes();

  peers::Mesh& mesh() { return mesh_; }
  ServerAdvertiser& advertiser() { return advertiser_; }
  Task<bool> hasNewestSecrets() { return replicator_.hasNewest(); }

 private:
  Parts parts_;
  peers::Mesh mesh_;
  ServerAdvertiser advertiser_;
  rotation::SecretReplicator replicator_;
  rotation::CaRotation caRotation_;
  std::unique_ptr<rotation::Encryption> encryption_;  // With Kubernetes.
  TaskSet background_;
};

}  // namespace postern::server
