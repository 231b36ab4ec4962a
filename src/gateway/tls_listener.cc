#include "gateway/tls_listener.h"

#include <bit>
#include <utility>

#include "async/connection_share.h"
#include "auth/holder.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/http/http1_server.h"
#include "net/http/http2_exchange.h"
#include "net/pre_auth_limiter.h"
#include "net/proxy_protocol.h"
#include "net/socket.h"

namespace postern::gateway {
namespace {

constexpr Duration kTimeForHandshake = 10s;
// For last responses to reach their clients before the connections are dropped.
constexpr Duration kTimeToClose = 1s;
// A parsed certificate, which TLS 1.2 keeps, takes about this many times its length.
constexpr size_t kGrowthOnParsing = 16;

Task<Result<std::unique_ptr<tls::Connection>>> failOnEviction(
    UnauthenticatedConnection& unauthenticated) {
  co_await unauthenticated.untilEvicted();
  co_return fail(Fault::Busy, "dropped to make room");
}

// A head that has yet to end counts against its sender, as the request would.
std::function<void(size_t)> chargeHeldTo(const auth::Peer& peer) {
  return [&peer, charged = size_t{0}](size_t held) mutable {
    const size_t before = std::exchange(charged, held);
    peer.share->putDown(before);
    peer.share->carry(held);
    if (!peer.unauthenticated) return;
    peer.unauthenticated->putDown(before);
    peer.unauthenticated->carry(held);
  };
}

}  // namespace

TlsListener::TlsListener(const Settings& settings, SharedPools& pools,
                         const auth::ClientTrust& trust, Vouch vouch, Serve serve)
    : mostConnections_(settings.mostConnections),
      proxyProtocolFrom_(settings.proxyProtocolFrom),
      pools_(pools),
      trust_(trust),
      vouch_(std::move(vouch)),
      serve_(std::move(serve)) {}

Task<> TlsListener::receive(Descriptor accepted, const tls::Context& serving) {
  auto socket = std::make_unique<Socket>(std::move(accepted), Socket::Kind::Tcp);
  HostPort from = socket->peerAddress();
  return receive(std::move(socket), std::move(from), serving);
}

Task<> TlsListener::receive(std::unique_ptr<Stream> accepted, HostPort from,
                            const tls::Context& serving) {
  // First, so that an evicted one counts as leaving for as long as it is open.
  auth::Peer peer{.address = std::move(from)};
  ++pools_.openConnections;
  const ScopeExit uncount([this] { --pools_.openConnections; });
  if (!makeRoom()) co_return;
  auto connection = co_await shakeHands(std::move(accepted), serving, peer);
  if (!connection) co_return;
  served_.enter();
  const ScopeExit leave([this] { served_.leave(); });
  co_await serve(std::move(connection), peer);
}

Task<Error> TlsListener::serveHttp(std::unique_ptr<Stream> connection, std::string_view protocol,
                                   const http::Handler& handler, http::ServerOptions options) {
  options.closing = &closing_;
  const auto speak = protocol == "h2" ? http::serveHttp2 : http::serveHttp1;
  return speak(std::move(connection), handler, options);
}

Task<> TlsListener::close() {
  closing_.open();
  co_await race(served_.untilNone(), sleepFor(kTimeToClose));
}

bool TlsListener::makeRoom() {
  if (pools_.unauthenticated.makeRoom(pools_.openConnections, mostConnections_)) return true;
  if (const uint64_t count = ++pools_.refusedConnections; std::has_single_bit(count)) {
    log::warning("turned a connection away, as --max-connections are open; {} so far", count);
  }
  return false;
}

Task<std::unique_ptr<tls::Connection>> TlsListener::shakeHands(std::unique_ptr<Stream> socket,
                                                               const tls::Context& serving,
                                                               auth::Peer& peer) {
  const auto address = peer.address.ip();
  if (!address) co_return nullptr;  // It has been reset already.
  peer.unauthenticated =
      std::make_shared<UnauthenticatedConnection>(pools_.unauthenticated, *address);
  auto shaking = withTimeout(kTimeForHandshake, "the TLS handshake",
                             acceptTls(std::move(socket), serving, peer));
  auto connection = co_await race(failOnEviction(*peer.unauthenticated), std::move(shaking));
  if (!connection) {
    log::debug("{}: {}", peer.address.text(), connection.error().message);
    co_return nullptr;
  }
  identify(**connection, peer);
  peer.share = std::make_shared<ConnectionShare>(pools_.connections, pools_.requestMemory,
                                                 pools_.refusedConnections);
  if (isKnown(peer) && peer.share->claim(auth::holderOf(peer))) {
    peer.unauthenticated.reset();
  } else {
    peer.unauthenticated->carry(kGrowthOnParsing * peer.chain.der().size());
  }
  co_return *std::move(connection);
}

void TlsListener::identify(tls::Connection& connection, auth::Peer& peer) {
  if (connection.isResumed()) {
    ++pools_.resumedHandshakes;
    trust_.identifyResumed(peer, connection.takeTicketNote());
  } else {
    ++pools_.fullHandshakes;
    trust_.identify(peer, connection.peerChain());
    connection.forgetPeerChain();
  }
  if (peer.certificate() != nullptr && connection.protocol() == resumableProtocol_)
    connection.issueTickets([&peer] { return auth::ClientTrust::ticketNoteFor(peer); });
}

Task<Result<std::unique_ptr<tls::Connection>>> TlsListener::acceptTls(
    std::unique_ptr<Stream> socket, const tls::Context& serving, auth::Peer& peer) {
  const bool isBalancer = anyContains(proxyProtocolFrom_, peer.address.ip().value());
  auto connection = co_await proxy_protocol::accept(std::move(socket), isBalancer);
  if (!connection) {
    if (connection.error().fault != Fault::Broken)
      noteRefusedHeader(peer.address, connection.error());
    co_return fail(connection.error());
  }
  if (connection->client) {
    peer.balancer = std::make_shared<const HostPort>(peer.address);
    peer.address = *connection->client;
    peer.unauthenticated->moveTo(peer.address.ip().value());
  }
  co_return co_await tls::Connection::accept(std::move(connection->stream), serving);
}

void TlsListener::noteRefusedHeader(const HostPort& from, const Error& why) {
  const uint64_t count = ++pools_.refusedProxyHeaders;
  if (!std::has_single_bit(count)) return;
  const std::string_view advice =
      why.fault == Fault::Forbidden ? "; if that is your balancer, list it in --proxy-protocol-from"
                                    : "";
  log::warning("refused a connection from {}: {}{}; {} so far", from.host, why.message, advice,
               count);
}

bool TlsListener::isKnown(const auth::Peer& peer) const {
  return wallNow() <= std::max(peer.serverUntil, peer.frontProxyUntil) ||
         (peer.certificate() != nullptr && vouch_(*peer.certificate()));
}

Task<> TlsListener::serve(std::unique_ptr<tls::Connection> connection, const auth::Peer& peer) {
  const std::string_view protocol = connection->protocol();
  connection->observeHeld(chargeHeldTo(peer));
  if (!peer.unauthenticated)
    return race(untilDisplaced(peer), serve_(std::move(connection), protocol, peer));
  return race(peer.unauthenticated->untilEvicted(), untilDisplaced(peer),
              serve_(peer.unauthenticated->paced(std::move(connection), pacer_), protocol, peer));
}

Task<> TlsListener::untilDisplaced(const auth::Peer& peer) {
  co_await peer.share->displaced()->wait();
  if (const uint64_t count = ++pools_.displacedConnections; std::has_single_bit(count)) {
    log::warning("dropped a connection from {}, whose owner is past its share; {} so far",
                 peer.address.text(), count);
  }
}

}  // namespace postern::gateway
