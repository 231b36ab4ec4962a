#include "server/front.h"

#include "base/log.h"
#include "http/http1_server.h"
#include "http/http2_exchange.h"
#include "io/cross_loop.h"
#include "join/routes.h"
#include "kube/status.h"

namespace postern::server {
namespace {

constexpr Duration kTimeForHandshake = 10s;

Task<Result<http::Response>> noSuchRoute(auth::Call& call) {
  co_return fail(Fault::NotFound, "Postern has no route for {} {}", call.request.method,
                 call.request.path());
}

Task<http::Response> answerEgress(tunnel::Switchboard& switchboard, http::Request& request) {
  if (!request.isConnect()) co_return http::Response::text(405, "this socket takes only CONNECT");
  auto response = co_await switchboard.serveConnect(request);
  co_return response ? *std::move(response) : kube::statusResponse(response.error());
}

Task<Error> untilExpiry(const auth::ClientCertificate& certificate) {
  // In steps, since the wall clock may be set meanwhile.
  while (wallNow() <= certificate.notAfter) {
    co_await sleepFor(std::min<std::chrono::seconds>(certificate.notAfter - wallNow() + 1s, 1h));
  }
  co_return Error{Fault::Unauthenticated, "the node's certificate has expired"};
}

}  // namespace

Front::Front(const Startup& startup, const std::string& program, Network& network,
             const admin::Subjects& control)
    : startup_(startup),
      control_(control),
      hello_{startup.policy.mode, startup.policy.hasKubernetes, tunnel::egressLabel(program),
             startup.policy.podRanges},
      gateway_(network, control.switchboard,
               startup.cluster ? std::optional(startup.cluster->backends) : std::nullopt),
      authenticator_(startup.joinPasswords, std::bind_front(&Front::vouch, this)),
      router_(allRoutes(program), authenticator_,
              std::bind_front(&gateway::Gateway::review, &gateway_)) {}

std::vector<auth::Route> Front::allRoutes(const std::string& program) {
  // Postern's own prefixes never fall through to the API server, with a node password or without.
  const std::vector<auth::Route> ownPrefixes{
      {"*", "/postern/*", auth::Access::Anyone, noSuchRoute},
      {"*", "/v1-" + program + "/*", auth::Access::Joiner, noSuchRoute}};
  std::vector<auth::Route> all;
  for (const auto& part : {join::routes(control_.registrar, control_.switchboard, program),
                           admin::routes(control_), ownPrefixes, gateway_.routes()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

Task<Result<>> Front::vouch(const auth::ClientCertificate& certificate) {
  CO_TRY_ASSIGN(const join::Standing standing, keys_.check(certificate));
  if (standing != join::Standing::Renewed) co_return {};
  auto note = [&registrar = control_.registrar, certificate] {
    return registrar.noteRenewal(certificate);
  };
  co_return co_await runOn(control_.registrar.loop(), std::move(note));
}

Task<> Front::serveEgressSocket(Descriptor accepted) {
  const http::Handler handler = std::bind_front(answerEgress, std::ref(control_.switchboard));
  co_await http::serveHttp1(std::make_unique<Socket>(std::move(accepted), Socket::Kind::Unix),
                            handler);
}

Task<> Front::servePort(Descriptor accepted) {
  auth::Peer peer;
  auto connection = co_await shakeHands(std::move(accepted), peer);
  if (!connection) co_return;
  const auto serve = connection->protocol() == tunnel::native::kProtocol ? &Front::serveTunnel
                                                                         : &Front::serveRequests;
  co_await (this->*serve)(std::move(connection), peer);
}

Task<std::unique_ptr<tls::Connection>> Front::shakeHands(Descriptor accepted, auth::Peer& peer) {
  auto socket = std::make_unique<Socket>(std::move(accepted), Socket::Kind::Tcp);
  peer.address = socket->peerAddress();
  auto connection = co_await withTimeout(kTimeForHandshake, "the TLS handshake",
                                         tls::Connection::accept(std::move(socket), startup_.tls));
  if (!connection) {
    log::debug("{}: {}", peer.address.text(), connection.error().message);
    co_return nullptr;
  }
  if (const pki::Chain chain = (*connection)->peerChain(); !chain.empty()) {
    peer.presented = auth::ClientCertificate::verify(chain, startup_.clientTrust);
  }
  co_return *std::move(connection);
}

Task<> Front::serveRequests(std::unique_ptr<tls::Connection> connection, const auth::Peer& peer) {
  const http::Handler handler = std::bind_front(&auth::Router::serve, &router_, std::cref(peer));
  Task<Error> serving = connection->protocol() == "h2"
                            ? http::serveHttp2(std::move(connection), {}, handler)
                            : http::serveHttp1(std::move(connection), handler);
  const Error end = co_await race(std::move(serving), untilCutOff(peer, /*admitted=*/false));
  log::debug("{}: {}", peer.address.text(), end.message);
}

// A node's watches and tunnels end with its key, not at their next request.
Task<Error> Front::untilCutOff(const auth::Peer& peer, bool admitted) {
  const auth::ClientCertificate* certificate = peer.certificate();
  if (certificate == nullptr || certificate->owner().empty()) return then<Error>(forever(), {});
  return race(keys_.untilWithdrawn(*certificate, admitted), untilExpiry(*certificate));
}

Task<> Front::serveTunnel(std::unique_ptr<tls::Connection> connection, const auth::Peer& peer) {
  tunnel::native::ServerEnd end(std::move(connection));
  std::optional<tunnel::Registration> registration;
  TaskSet holding;
  holding.spawn(holdTunnel(end, peer, registration));
  const Error why = co_await end.run();
  if (!registration) co_return;
  registration->noteEnd(why.message);
  log::info("node {} disconnected: {}", peer.certificate()->kubeletOf(), why.message);
}

Task<> Front::holdTunnel(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                         std::optional<tunnel::Registration>& registration) {
  const auto node = co_await admitTunnel(peer);
  if (!node) {
    log::warning("refused a tunnel from {}: {}", peer.address.text(), node.error().message);
    end.hangUp(node.error().message);
    co_return;
  }
  registration.emplace(control_.switchboard, *node, end, peer.address);
  co_await registration->publish();
  log::info("node {} connected from {}", *node, peer.address.text());
  TaskSet greeting;
  greeting.spawn(end.greet(hello_));
  end.hangUp((co_await untilCutOff(peer, /*admitted=*/true)).message);
}

Task<Result<std::string>> Front::admitTunnel(const auth::Peer& peer) {
  CO_TRY(co_await authenticator_.checkCertificate(peer));
  const std::string node(peer.certificate()->kubeletOf());
  if (node.empty()) co_return fail(Fault::Forbidden, "a tunnel takes a kubelet's certificate");
  const store::SharedRecord record = keys_.find(node);
  if (!record || record->state != store::NodeState::Admitted) {
    co_return fail(Fault::Forbidden, "node {} has not joined", node);
  }
  co_return node;
}

}  // namespace postern::server
