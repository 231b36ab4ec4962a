#include "auth/holder.h"

#include "async/connection_share.h"
#include "net/pre_auth_limiter.h"

namespace postern::auth {
namespace {

FairShare::Holder holderOfUser(const std::string& name, bool isMaster) {
  if (isMaster) return {"administrator " + name, kReservedForControlPlane};
  return {"user " + name};
}

}  // namespace

FairShare::Holder holderOf(const Peer& peer) {
  const WallTime now = wallNow();
  if (now <= peer.serverUntil) return {"server " + peer.address.host, kReservedForControlPlane};
  if (now <= peer.frontProxyUntil) return {"the front proxy", kReservedForControlPlane};
  const ClientCertificate* certificate = peer.certificate();
  if (certificate == nullptr) return {originOf(peer)};
  if (!certificate->owner().empty()) {
    return {fmt::format("node {}", certificate->owner()), kReservedForNode};
  }
  return holderOfUser(certificate->user, certificate->inGroup(kMastersGroup));
}

FairShare::Holder holderOf(const Caller& caller) {
  using enum Caller::Proof;
  const User& user = *caller.user;
  switch (caller.proof) {
    case None: return {originOf(caller.peer)};
    case Certificate:
    case FrontProxy:
    case Peer: return holderOf(caller.peer);
    case ServerToken: return {"the server token", kReservedForControlPlane};
    // All nodes' agents may have one service account.
    case KonnectivityAgent:
      return {fmt::format("agent {} at {}", user.name, originOf(caller.peer)), kReservedForNode};
    case JoinToken:
      if (caller.bootstrapTokenId().empty()) return {"the agent token"};
      return {fmt::format("the token {}", caller.bootstrapTokenId())};
    case BearerToken:
    case EgressSocket: break;
  }
  return holderOfUser(user.name, user.inGroup(kMastersGroup));
}

std::string originOf(const Peer& peer) {
  const auto address = peer.address.ip();
  return address ? postern::originOf(*address).text() : peer.address.host;
}

void claimConnection(const Peer& peer, const FairShare::Holder& holder) {
  if (peer.unauthenticated && !peer.unauthenticated->hasLeft() && peer.share->claim(holder)) {
    peer.unauthenticated->leave();
  }
}

}  // namespace postern::auth
