#include "auth/authenticators/authenticators.h"

namespace postern::auth::authenticators {
namespace {

const SharedUser kEgressSocketUser = std::make_shared<User>(
    User{.name = "postern:egress-socket", .groups = {std::string(kMastersGroup)}});

// The socket's file mode is the proof.
bool isOnEgressSocket(const Attempt& attempt) { return attempt.peer().isEgressSocket; }

Task<Result<Outcome>> acceptEgressSocket(Attempt& attempt) {
  co_return attempt.accept(Caller::Proof::EgressSocket, kEgressSocketUser);
}

}  // namespace

const Method kEgressSocket{isOnEgressSocket, acceptEgressSocket};

}  // namespace postern::auth::authenticators
