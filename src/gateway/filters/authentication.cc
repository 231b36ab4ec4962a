#include "auth/holder.h"
#include "gateway/displacement.h"
#include "gateway/filters/filters.h"
#include "kube/status.h"
#include "net/pre_auth_limiter.h"

namespace postern::gateway::filters {
namespace {

Error boundNodeIsRevoked() {
  return {Fault::Unauthenticated, "the token is bound to a node that has just been revoked"};
}

// A pod's watches and streams end with its node. Any other request has a deadline.
Answer serveUntilRevoked(const auth::Authenticator& authenticator, Exchange& exchange, Next next) {
  if (!exchange.info.isLongRunning && !exchange.request.isUpgrade()) return next(exchange);
  std::shared_ptr<Latch> revocation = authenticator.revocationOf(exchange.caller);
  if (!revocation) return next(exchange);
  return unlessCut(std::move(revocation), boundNodeIsRevoked, next(exchange));
}

// Only a new handshake can bring another certificate. Without one, a kubelet would go on showing
// an expired one for up to five minutes after its files were renewed.
http::Response refusalOf(const auth::Peer& peer, const Error& why) {
  http::Response response = kube::statusResponse(why);
  response.lastOnConnection = peer.presented && why.fault == Fault::Unauthenticated;
  return response;
}

}  // namespace

Answer authentication(const auth::Authenticator& authenticator, Exchange& exchange, Next next) {
  // Credentials are not read where none are needed, so stale ones cannot bar a new join.
  if (exchange.route->access != auth::Access::Anyone) {
    const auto known = co_await authenticator.authenticate(exchange, exchange.route->access);
    if (!known) co_return refusalOf(exchange.caller.peer, known.error());
    const auth::Caller& caller = exchange.caller;
    const bool isUnauthenticated =
        caller.peer.unauthenticated && !caller.peer.unauthenticated->hasLeft();
    if (isUnauthenticated && caller.proof != auth::Caller::Proof::None) {
      auth::claimConnection(caller.peer, auth::holderOf(caller));
    }
  }
  co_return co_await serveUntilRevoked(authenticator, exchange, next);
}

}  // namespace postern::gateway::filters
