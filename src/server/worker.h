#pragma once

#include <atomic>

#include "gateway/operations_routes.h"
#include "gateway/tls_listener.h"
#include "nodes/join/server/key_ring.h"
#include "nodes/join/server/routes.h"
#include "routing/ssh_connector.h"
#include "server/admin/routes.h"
#include "server/server_advertiser.h"
#include "server/startup.h"
#include "tunnel/native/server_end.h"

namespace postern::server {

// What the whole server knows, and any loop may read.
struct Status {
  std::atomic<bool> hasRights = false;
  std::atomic<bool> stopping = false;
};

// One loop's share of the server: it takes connections from their first byte to their last.
class Worker {
 public:
  // All of it outlives the workers.
  struct Shared {
    const Config& config;
    const Startup& startup;
    const ServerAdvertiser& advertiser;
    Status& status;
    admin::AdminContext control;
    gateway::GatherMetrics gatherMetrics;
    join::StaticFiles& staticFiles;
    const routing::SshConnector* sshConnector;  // Null if SSH is not used.
    std::vector<auth::Route> controlRoutes;     // For rotation, other servers and etcd.
  };

  // The pool is null with no Kubernetes.
  Worker(Shared shared, const Credentials& credentials, std::shared_ptr<gateway::Pool> pool);

  Task<> servePort(Descriptor accepted) { return listener_.receive(std::move(accepted), serving_); }
  Task<> serveEgressSocket(Descriptor accepted);

  gateway::filters::Drain& drain() { return gateway_.drain(); }
  // Aborts all requests, and ends once its connections have closed.
  Task<> close();

  join::KeyRing& keys() { return keys_; }
  gateway::Pool* pool() { return pool_.get(); }
  void useServing(const tls::Context& serving) { serving_ = serving; }
  void usePasswords(const auth::JoinPasswords& passwords);
  void useTrust(auth::ClientTrust trust);
  void useAccess(const gateway::UpstreamAccess& access);
  [[nodiscard]] metrics::Report report() const;

 private:
  std::vector<auth::Route> ownRoutes();
  std::vector<gateway::ReadinessCheck> readinessChecks();
  Task<Result<>> vouch(const auth::ClientCertificate& certificate);
  [[nodiscard]] bool knowsAtOnce(const auth::ClientCertificate& certificate) const;
  Task<Result<>> checkBootstrapToken(auth::BootstrapLogin login);
  Task<> serve(std::unique_ptr<Stream> connection, std::string_view protocol,
               const auth::Peer& peer);
  Task<> serveRequests(std::unique_ptr<Stream> connection, bool isHttp2, const auth::Peer& peer);
  Task<> serveTunnel(std::unique_ptr<Stream> connection, const auth::Peer& peer);
  Task<> holdTunnel(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                    std::optional<routing::Registration>& registration);
  Task<> registerTunnel(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                        std::optional<routing::Registration>& registration);
  Task<Result<std::string>> vetTunnel(const auth::Peer& peer);
  Task<Error> untilCutOff(const auth::Peer& peer, bool wasAccepted);
  Task<Error> untilJudgedAnew(const auth::Peer& peer);
  [[nodiscard]] bool judgesAlike(const auth::Peer& peer) const;

  Shared shared_;

  tls::Context serving_;
  auth::ClientTrust trust_;
  Signal trustChanged_;
  join::KeyRing keys_;
  std::shared_ptr<gateway::Pool> pool_;
  gateway::Gateway gateway_;
  Latch closing_;
  gateway::TlsListener listener_;
};

}  // namespace postern::server
