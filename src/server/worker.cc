#include "server/worker.h"

#include "async/cross_loop.h"
#include "auth/holder.h"
#include "base/log.h"
#include "net/http/http1_server.h"
#include "net/http/http2_exchange.h"
#include "nodes/join/server/routes.h"
#include "server/agent_routes.h"
#include "server/egress.h"
#include "server/kubelet_joins.h"

namespace postern::server {
namespace {

Task<Result<http::Response>> noSuchRoute(auth::Call& call) {
  co_return fail(Fault::NotFound, "Postern has no route for {} {}", call.request.method,
                 call.request.path());
}

Result<> requireThat(bool holds, std::string_view otherwise) {
  if (holds) return {};
  return fail(Fault::Unavailable, "{}", otherwise);
}

}  // namespace

Worker::Worker(Shared shared, const Credentials& credentials, std::shared_ptr<gateway::Pool> pool)
    : shared_(std::move(shared)),
      serving_(credentials.contexts.value().serving),
      trust_(credentials.trust()),
      pool_(std::move(pool)),
      gateway_(shared_.startup.gateway, pool_.get(), shared_.control.dispatcher,
               {std::bind_front(&Worker::vouch, this),
                std::bind_front(&join::KeyRing::checkNotRevoked, &keys_),
                std::bind_front(&join::KeyRing::revocationOf, &keys_)},
               std::bind_front(&Worker::checkBootstrapToken, this), ownRoutes()),
      listener_(shared_.config.gateway, *shared_.startup.gateway.pools, trust_,
                std::bind_front(&Worker::knowsAtOnce, this),
                std::bind_front(&Worker::serve, this)) {
  vetKubeletsBy(shared_.control.registrar, gateway_);
}

std::vector<auth::Route> Worker::ownRoutes() {
  const admin::AdminContext& control = shared_.control;
  const std::string& program = shared_.config.program;
  // Postern's own prefixes never fall through to the API server, with a node password or without.
  const std::vector<auth::Route> ownPrefixes{
      {"*", "/postern/*", auth::Access::Anyone, noSuchRoute},
      {"*", "/v1-" + program + "/*", auth::Access::Joiner, noSuchRoute}};
  std::vector<auth::Route> all;
  for (const auto& part :
       {join::routes(control.registrar, control.dispatcher, shared_.startup.stockAgentSettings,
                     shared_.advertiser.servers(), shared_.staticFiles),
        shared_.controlRoutes, agentRoutes(shared_.config, control, keys_), admin::routes(control),
        gateway::operationsRoutes(readinessChecks(), shared_.gatherMetrics), ownPrefixes}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

std::vector<gateway::ReadinessCheck> Worker::readinessChecks() {
  const routing::DialDispatcher* dispatcher = &shared_.control.dispatcher;
  const Status& status = shared_.status;
  std::vector<gateway::ReadinessCheck> checks{
      {"records", [=] { return dispatcher->checkRecordsLoaded(); }},
      {"routes", [=] { return dispatcher->checkReady(); }},
      {"apiserver", [this] { return pool_ ? pool_->checkHealthy() : Result<>(); }},
      {"rbac",
       [this, &status] {
         return requireThat(!pool_ || status.hasRights,
                            "Postern's rights are not confirmed; the log names any that it lacks");
       }},
      {"shutdown",
       [&status] { return requireThat(!status.stopping, "the server is shutting down"); }},
  };
  if (const routing::SshConnector* connector = shared_.sshConnector) {
    checks.push_back({"ssh-nodes", [=] { return connector->checkNodeSync(); }});
    checks.push_back({"ssh-key", [=] { return connector->checkKeySync(); }});
  }
  return checks;
}

void Worker::usePasswords(const auth::JoinPasswords& passwords) {
  gateway_.usePasswords(passwords);
  keys_.useAgentToken(auth::TokenId::ofAgentToken(passwords.agent));
}

void Worker::useTrust(auth::ClientTrust trust) {
  trust.version = trust_.version + 1;
  trust_ = std::move(trust);
  trustChanged_.notify();
}

void Worker::useAccess(const gateway::UpstreamAccess& access) {
  pool_->useAccess(access);
  gateway_.useKubeletClient(access.kubelet);
}

metrics::Report Worker::report() const {
  metrics::Report report;
  gateway_.report(report);
  if (pool_) pool_->report(report);
  return report;
}

Task<> Worker::close() {
  closing_.open();
  co_await listener_.untilIdle();
}

Task<Result<>> Worker::vouch(const auth::ClientCertificate& certificate) {
  CO_TRY_ASSIGN(const join::CertificateStatus status, keys_.check(certificate));
  if (status != join::CertificateStatus::Renewed) co_return {};
  auto note = [&registrar = shared_.control.registrar, certificate] {
    return registrar.noteRenewal(certificate);
  };
  co_return co_await runOn(shared_.control.registrar.loop(), std::move(note));
}

// One that was issued under a token names no node, so it waits for the authenticator.
bool Worker::knowsAtOnce(const auth::ClientCertificate& certificate) const {
  if (!certificate.issuedUnder.empty()) return false;
  if (certificate.owner().empty()) return true;
  // Until the records are read, the nodes' connections would all be unauthenticated, and keep
  // evicting each other.
  const auto status = keys_.check(certificate);
  return status || status.error().fault == Fault::Unavailable;
}

Task<Result<>> Worker::checkBootstrapToken(auth::BootstrapLogin login) {
  const join::Registrar& registrar = shared_.control.registrar;
  return callOn(registrar.loop(), [&registrar, shown = std::move(login)] {
    return registrar.parts().tokens.authenticate(shown);
  });
}

Task<> Worker::serveEgressSocket(Descriptor accepted) {
  return serveEgress(gateway_, std::move(accepted));
}

Task<> Worker::serve(std::unique_ptr<Stream> connection, std::string_view protocol,
                     const auth::Peer& peer) {
  if (protocol == tunnel::native::kProtocol) return serveTunnel(std::move(connection), peer);
  return serveRequests(std::move(connection), protocol == "h2", peer);
}

Task<> Worker::serveRequests(std::unique_ptr<Stream> connection, bool isHttp2,
                             const auth::Peer& peer) {
  const http::Handler handler =
      std::bind_front(&gateway::Gateway::serve, &gateway_, std::cref(peer));
  http::ServerOptions options = shared_.config.http;
  options.closing = &closing_;
  const auto speak = isHttp2 ? http::serveHttp2 : http::serveHttp1;
  Task<Error> serving = speak(std::move(connection), handler, options);
  const Error end = co_await race(std::move(serving), untilCutOff(peer, /*wasAccepted=*/false));
  log::debug("{}: {}", peer.address.text(), end.message);
}

// A node's watches and tunnels end with its key, not at their next request.
Task<Error> Worker::untilCutOff(const auth::Peer& peer, bool wasAccepted) {
  const auth::ClientCertificate* certificate = peer.certificate();
  if (certificate == nullptr || (certificate->owner().empty() && certificate->issuedUnder.empty()))
    return untilJudgedAnew(peer);
  return race(keys_.untilWithdrawn(*certificate, wasAccepted), keys_.untilExpired(*certificate),
              untilJudgedAnew(peer));
}

Task<Error> Worker::untilJudgedAnew(const auth::Peer& peer) {
  if (peer.chain.empty()) co_await forever();
  for (uint64_t judged = peer.trustVersion;;) {
    while (judged == trust_.version) co_await trustChanged_.wait();
    // Spread out, so that a fleet's signatures are not all checked in one turn.
    co_await sleepFor(Backoff(1s, 1s).next());
    judged = trust_.version;
    if (!judgesAlike(peer)) co_return Error{Fault::Unauthenticated, "the client CAs have changed"};
  }
}

bool Worker::judgesAlike(const auth::Peer& peer) const {
  auth::Peer again{.chain = peer.chain};
  trust_.identify(again);
  // A node has proved that it holds the key, and a newer CA has certified that since.
  const auto hasCertifiedSince = [&](const std::string& keyId) {
    return !keyId.empty() && keyId != peer.certificate()->issuerKeyId &&
           keys_.isCertifiedBy(*peer.certificate(), keyId);
  };
  if (peer.certificate() != nullptr && again.certificate() == nullptr &&
      std::ranges::any_of(trust_.signerKeyIds, hasCertifiedSince)) {
    return true;
  }
  return again.presented->has_value() == peer.presented->has_value() &&
         again.frontProxyUntil == peer.frontProxyUntil && again.serverUntil == peer.serverUntil;
}

Task<> Worker::serveTunnel(std::unique_ptr<Stream> connection, const auth::Peer& peer) {
  tunnel::native::ServerEnd end(std::move(connection));
  std::optional<routing::Registration> registration;
  TaskSet holding;
  holding.spawn(holdTunnel(end, peer, registration));
  const Error why = co_await end.run();
  if (!registration) co_return;
  registration->noteEnd(why.message);
  log::info("node {} disconnected: {}", peer.certificate()->kubeletOf(), why.message);
}

// Apart from registering, so that the frame that every idle tunnel keeps is small.
Task<> Worker::holdTunnel(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                          std::optional<routing::Registration>& registration) {
  co_await registerTunnel(end, peer, registration);
  if (registration) end.hangUp((co_await untilCutOff(peer, /*wasAccepted=*/true)).message);
}

Task<> Worker::registerTunnel(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                              std::optional<routing::Registration>& registration) {
  const auto node = co_await vetTunnel(peer);
  if (!node) {
    log::warning("refused a tunnel from {}: {}", peer.address.text(), node.error().message);
    end.hangUp(node.error().message);
    co_return;
  }
  auth::claimConnection(peer, auth::holderOf(peer));
  co_await shared_.control.registrar.noteTunnel(keys_.find(*node));
  registration.emplace(shared_.control.dispatcher, *node, end, peer);
  co_await registration->publish();
  log::info("node {} connected from {}", *node, peer.address.text());
  end.greet(shared_.advertiser.greeting()->hello);
}

Task<Result<std::string>> Worker::vetTunnel(const auth::Peer& peer) {
  if (const auto greeting = shared_.advertiser.greeting(); !greeting->refusal.empty()) {
    co_return fail(Fault::Unavailable, "{}", greeting->refusal);
  }
  CO_TRY(co_await gateway_.authenticator().checkCertificate(peer));
  const std::string node(peer.certificate()->kubeletOf());
  if (node.empty()) co_return fail(Fault::Forbidden, "a tunnel takes a kubelet's certificate");
  const store::SharedRecord record = keys_.find(node);
  if (!record || record->state != store::NodeState::Admitted) {
    co_return fail(Fault::Forbidden, "node {} has not joined", node);
  }
  CO_TRY(co_await shared_.control.dispatcher.vetNewTunnel(node, peer.address));
  co_return node;
}

}  // namespace postern::server
