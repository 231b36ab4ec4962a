#include "auth/authenticators/authenticators.h"

namespace postern::auth::authenticators {
namespace {

const SharedUser kPeerUser = std::make_shared<User>(std::string(kServerUser));

// Its certificate was judged when it connected.
bool isFromPeer(const Attempt& attempt) {
  return attempt.access == Access::Peer && wallNow() <= attempt.peer().serverUntil;
}

Task<Result<Outcome>> acceptPeer(Attempt& attempt) {
  co_return attempt.accept(Caller::Proof::Peer, kPeerUser);
}

}  // namespace

const Method kPeerServer{isFromPeer, acceptPeer};

}  // namespace postern::auth::authenticators
