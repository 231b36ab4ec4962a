#include "server/worker.h"

#include <cassert>
#include <functional>
#include <utility>

#include "async/cross_loop.h"
#include "base/log.h"
#include "server/agent_routes.h"
#include "server/egress.h"
#include "server/kubelet_joins.h"

namespace postern::server {

Worker::Worker(const Shared& shared, tls::Context serving, auth::ClientTrust trust,
               std::unique_ptr<gateway::Pool> pool)
    : shared_(shared),
      serving_(std::move(serving)),
      judge_(std::move(trust), shared.control.nodes.adopter),
      pool_(std::move(pool)),
      packets_(shared.podNetwork != nullptr
                   ? std::make_unique<podnet::Forwarder>(*shared.podNetwork)
                   : nullptr),
      gateway_(shared.gateway, pool_.get(), shared.feeds, shared.nodes,
               {std::bind_front(&CertificateJudge::vouch, &judge_),
                std::bind_front(&join::KeyRing::checkNotRevoked, &judge_.keys()),
                std::bind_front(&join::KeyRing::revocationOf, &judge_.keys())},
               std::bind_front(&Worker::checkBootstrapToken, this), allRoutes()),
      tunnels_(shared.control, shared.advertiser, gateway_.authenticator(), judge_, packets_.get(),
               {std::bind_front(&gateway::Gateway::serve, &gateway_),
                [this](auth::Peer& peer, const pki::Chain& chain) {
                  judge_.trust().identify(peer, chain);
                }}),
      listener_(shared.config.gateway, *shared.gateway.pools, judge_.trust(),
                std::bind_front(&CertificateJudge::knowsAtOnce, &judge_),
                std::bind_front(&Worker::serve, this)) {
  listener_.issueTicketsFor(tunnel::native::kAlpnName);
  vetKubeletsBy(shared.control.nodes, gateway_);
  if (pool_) background_.spawnEssential("checks the API servers' health", pool_->watchHealth());
}

Worker::~Worker() { assert(loop_.isCurrent()); }

std::vector<auth::Route> Worker::allRoutes() {
  // Postern's own prefixes never fall through to the API server, with a node password or without.
  const std::vector<auth::Route> ownPrefixes{
      {"*", "/postern/*", auth::Access::Anyone, gateway::noSuchRoute},
      {"*", "/v1-" + shared_.config.program + "/*", auth::Access::Joiner, gateway::noSuchRoute}};
  std::vector<auth::Route> all = shared_.routes;
  all.push_back(podnet::Forwarder::routeForServers(packets_.get()));
  for (const auto& part :
       {agentRoutes(shared_.config, shared_.control, judge_.keys()),
        gateway::operationsRoutes(shared_.readiness.checks(pool_.get()), shared_.gatherMetrics),
        ownPrefixes}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

CertificateJudge& Worker::judge() {
  assert(loop_.isCurrent());
  return judge_;
}

void Worker::usePasswords(const auth::JoinPasswords& passwords) {
  gateway_.usePasswords(passwords);
  judge().keys().useAgentToken(auth::TokenId::ofAgentToken(passwords.agent));
}

void Worker::useAccess(const gateway::UpstreamAccess& access) {
  pool_->useAccess(access);
  gateway_.kubelets().useAccess(access.kubelet);
}

metrics::Report Worker::report() const {
  metrics::Report report;
  gateway_.report(report);
  if (pool_) pool_->report(report);
  if (packets_) packets_->report(report);
  if (metricsApi_) metricsApi_->report(report);
  return report;
}

void Worker::startMetricsApi() {
  metricsApi_ = std::make_unique<metrics_api::Service>(pool_->sender(), gateway_.authorizer(),
                                                       gateway_.kubelets());
}

void Worker::serveMetricsApi(Descriptor dialled) {
  assert(loop_.isCurrent());
  if (metricsApi_) metricsApi_->accept(std::move(dialled), serving_);
}

Task<> Worker::close() {
  metricsApi_.reset();
  co_await listener_.close();
  if (pool_) gateway_.kubelets().closeIdle();
}

Task<> Worker::untilApiServerAnswers() {
  if (pool_) co_await pool_->untilHealthy();
}

Task<Result<>> Worker::checkBootstrapToken(auth::BootstrapLogin login) {
  const join::NodeLifecycle& nodes = shared_.control.nodes;
  return callOn(nodes.control,
                [&nodes, shown = std::move(login)] { return nodes.tokens.authenticate(shown); });
}

Task<> Worker::servePort(Descriptor accepted) {
  assert(loop_.isCurrent());
  return listener_.receive(std::move(accepted), serving_);
}

Task<> Worker::serveAsPort(std::unique_ptr<Stream> connection, HostPort from) {
  assert(loop_.isCurrent());
  return listener_.receive(std::move(connection), std::move(from), serving_);
}

Task<> Worker::serveEgressSocket(Descriptor accepted) {
  assert(loop_.isCurrent());
  return serveEgress(gateway_, std::move(accepted));
}

Task<> Worker::serve(std::unique_ptr<Stream> connection, std::string_view protocol,
                     const auth::Peer& peer) {
  if (protocol == tunnel::native::kAlpnName) return tunnels_.serve(std::move(connection), peer);
  return serveRequests(std::move(connection), protocol, peer);
}

Task<> Worker::serveRequests(std::unique_ptr<Stream> connection, std::string_view protocol,
                             const auth::Peer& peer) {
  const http::Handler handler =
      std::bind_front(&gateway::Gateway::serve, &gateway_, std::cref(peer));
  Task<Error> serving =
      listener_.serveHttp(std::move(connection), protocol, handler, shared_.config.http);
  const Error end =
      co_await race(std::move(serving), judge_.untilCutOff(peer, /*wasAccepted=*/false));
  log::debug("{}: {}", peer.address.text(), end.message);
}

}  // namespace postern::server
