#include "gateway/tls_listener.h"

#include <bit>
#include <utility>

#include "async/connection_share.h"
#include "auth/holder.h"
#include "base/log.h"
#include "base/scope_exit.h"
#include "net/proxy_protocol.h"
#include "net/socket.h"

namespace postern::gateway {
namespace {

constexpr Duration kTimeForHandshake = 10s;
constexpr size_t kMostOwedByOtherLoops = 64;
// A parsed certificate takes about this many times its length.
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

TlsListener::TlsListener(const Settings& settings, SharedPools& pools, Counts& counts,
                         const auth::ClientTrust& trust, Vouch vouch, Serve serve)
    : mostConnections_(settings.mostConnections),
      proxyProtocolFrom_(settings.proxyProtocolFrom),
      pools_(pools),
      counts_(counts),
      trust_(trust),
      vouch_(std::move(vouch)),
      serve_(std::move(serve)),
      limiter_(settings.mostUnauthenticated, counts.unauthenticated) {}

Task<> TlsListener::receive(Descriptor accepted, const tls::Context& serving) {
  if (!makeRoom()) co_return;
  ++openHere_;
  const ScopeExit uncount([this] {
    --openHere_;
    --counts_.open;
  });
  auth::Peer peer;
  auto connection = co_await shakeHands(std::move(accepted), serving, peer);
  if (!connection) co_return;
  served_.enter();
  const ScopeExit leave([this] { served_.leave(); });
  co_await serve(std::move(connection), peer);
}

bool TlsListener::makeRoom() {
  ++counts_.open;
  const auto fitsIn = [&](size_t most) {
    return counts_.open <= most + counts_.unauthenticated.leaving;
  };
  while (!fitsIn(mostConnections_) && limiter_.evictOne()) {
  }
  // Another loop's unauthenticated connections go when that loop next gets a caller, and callers
  // are dealt in turn.
  const size_t owed = std::min<size_t>(counts_.unauthenticated.present, kMostOwedByOtherLoops);
  if (fitsIn(mostConnections_ + owed)) return true;
  --counts_.open;
  if (std::has_single_bit(++refused_)) {
    log::warning("turned a connection away, as --max-connections are open; {} so far", refused_);
  }
  return false;
}

Task<std::unique_ptr<tls::Connection>> TlsListener::shakeHands(Descriptor accepted,
                                                               const tls::Context& serving,
                                                               auth::Peer& peer) {
  auto socket = std::make_unique<Socket>(std::move(accepted), Socket::Kind::Tcp);
  peer.address = socket->peerAddress();
  const auto address = peer.address.ip();
  if (!address) co_return nullptr;  // It has been reset already.
  peer.unauthenticated = std::make_shared<UnauthenticatedConnection>(limiter_, *address);
  auto shaking = withTimeout(kTimeForHandshake, "the TLS handshake",
                             acceptTls(std::move(socket), serving, peer));
  auto connection = co_await race(failOnEviction(*peer.unauthenticated), std::move(shaking));
  if (!connection) {
    log::debug("{}: {}", peer.address.text(), connection.error().message);
    co_return nullptr;
  }
  peer.chain = (*connection)->peerChain();
  trust_.identify(peer);
  peer.share =
      std::make_shared<ConnectionShare>(pools_.connections, pools_.requestMemory, refused_);
  if (isKnown(peer) && peer.share->claim(auth::holderOf(peer))) {
    peer.unauthenticated.reset();
  } else {
    for (const auto& each : peer.chain)
      peer.unauthenticated->carry(kGrowthOnParsing * each.der().size());
  }
  co_return *std::move(connection);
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
  if (!std::has_single_bit(++refusedHeaders_)) return;
  const std::string_view advice =
      why.fault == Fault::Forbidden ? "; if that is your balancer, list it in --proxy-protocol-from"
                                    : "";
  log::warning("refused a connection from {}: {}{}; {} so far", from.host, why.message, advice,
               refusedHeaders_);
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
              serve_(peer.unauthenticated->paced(std::move(connection)), protocol, peer));
}

Task<> TlsListener::untilDisplaced(const auth::Peer& peer) {
  co_await peer.share->displaced()->wait();
  if (std::has_single_bit(++displaced_)) {
    log::warning("dropped a connection from {}, whose owner is past its share; {} so far",
                 peer.address.text(), displaced_);
  }
}

void TlsListener::report(metrics::Report& report) const {
  report.gauge({"postern_connections", "Connections on the TLS port."}, {}, openHere_);
  report.counter({"postern_connections_refused_total", "Connections past --max-connections."}, {},
                 refused_);
  report.gauge({"postern_connections_unauthenticated", "Those that have shown no credential."}, {},
               limiter_.size());
  report.counter({"postern_connections_evicted_total", "Those of them dropped to make room."}, {},
                 limiter_.evicted());
  report.counter({"postern_connections_displaced_total",
                  "Connections dropped for holding more than a fair share."},
                 {}, displaced_);
}

}  // namespace postern::gateway
