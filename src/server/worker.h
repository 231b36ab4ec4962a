#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/gateway.h"
#include "gateway/operations_routes.h"
#include "gateway/tls_listener.h"
#include "metrics_api/service.h"
#include "server/admin/routes.h"
#include "server/certificate_judge.h"
#include "server/native_tunnels.h"
#include "server/readiness.h"
#include "server/server_advertiser.h"

namespace postern::server {

// One thread's share of the server: it takes connections from their first byte to their last. It is
// made, used and destroyed on that thread.
class Worker {
 public:
  // What all workers have in common. What it refers to outlives them.
  struct Shared {
    const Config& config;
    const gateway::Setup& gateway;
    gateway::Nodes& nodes;
    const ServerAdvertiser& advertiser;
    const Readiness& readiness;
    admin::AdminContext control;
    gateway::GatherMetrics gatherMetrics;
    std::vector<auth::Route> routes;        // Those that need nothing of a worker's own.
    gateway::shared_watches::Feeds* feeds;  // Null with no Kubernetes.
    podnet::Hub* podNetwork;                // Null if there is none.
  };

  // The pool is null with no Kubernetes.
  Worker(const Shared& shared, tls::Context serving, auth::ClientTrust trust,
         std::unique_ptr<gateway::Pool> pool);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  Task<> servePort(Descriptor accepted);
  Task<> serveAsPort(std::unique_ptr<Stream> connection, HostPort from);
  Task<> serveEgressSocket(Descriptor accepted);

  // One worker is told to serve it. It needs Kubernetes.
  void startMetricsApi();
  void serveMetricsApi(Descriptor dialled);

  Task<> untilApiServerAnswers();
  gateway::filters::Drain& drain() { return gateway_.drain(); }
  Task<> close();

  CertificateJudge& judge();
  void useServing(const tls::Context& serving) { serving_ = serving; }
  void usePasswords(const auth::JoinPasswords& passwords);
  void useAccess(const gateway::UpstreamAccess& access);
  [[nodiscard]] metrics::Report report() const;

 private:
  std::vector<auth::Route> allRoutes();
  Task<Result<>> checkBootstrapToken(auth::BootstrapLogin login);
  Task<> serve(std::unique_ptr<Stream> connection, std::string_view protocol,
               const auth::Peer& peer);
  Task<> serveRequests(std::unique_ptr<Stream> connection, std::string_view protocol,
                       const auth::Peer& peer);

  [[maybe_unused]] const Loop& loop_ = Loop::current();
  Shared shared_;
  tls::Context serving_;
  CertificateJudge judge_;
  std::unique_ptr<gateway::Pool> pool_;
  std::unique_ptr<podnet::Forwarder> packets_;  // Null with no pod network.
  gateway::Gateway gateway_;
  NativeTunnels tunnels_;
  gateway::TlsListener listener_;
  std::unique_ptr<metrics_api::Service> metricsApi_;  // Null unless this worker serves it.
  TaskSet background_;
};

}  // namespace postern::server
