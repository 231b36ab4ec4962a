#include "auth/authenticator.h"

#include <array>

#include "auth/authenticators/authenticators.h"
#include "auth/bearer_token.h"

namespace postern::auth {
namespace {

// The first to accept decides. The first three are for routes of their own. Whoever else is known
// on such a route is still named, and then turned away by that name.
constexpr std::array kAuthenticators{
    &authenticators::kKonnectivityAgent,  // A certificate, or a token for its audience.
    &authenticators::kPeerServer,         // Another server of the cluster.
    &authenticators::kServerToken,        // Basic.
    &authenticators::kEgressSocket,       // Whoever could open it.
    &authenticators::kJoinToken,          // Basic, or a bootstrap token.
    &authenticators::kFrontProxy,         // The headers of a proxy that is certified for that.
    &authenticators::kClientCertificate,  // Under the client CA.
    &authenticators::kReviewedToken,      // Any bearer token that the API server knows.
};

}  // namespace

std::string_view boundNodeOf(const User& user) {
  static const std::string key = "authentication.kubernetes.io/node-name";
  const auto bound = user.extra.find(key);
  if (bound == user.extra.end() || bound->second.empty()) return {};
  return bound->second.front();
}

Task<Result<>> Authenticator::authenticate(Call& call, Access access) const {
  // First, so that it is gone from the request whichever credential decides.
  const Result<std::string> subprotocolToken = takeSubprotocolToken(call.request);
  authenticators::Attempt attempt{call, access, options_, subprotocolToken.value_or("")};
  for (const authenticators::Method* method : kAuthenticators) {
    if (!method->appliesTo(attempt)) continue;
    CO_TRY_ASSIGN(const authenticators::Outcome outcome, co_await method->check(attempt));
    if (outcome == authenticators::Outcome::Accepted) co_return {};
  }
  CO_TRY(attempt.complaint);
  CO_TRY(subprotocolToken);
  if (options_.allowsAnonymous) co_return {};
  co_return fail(Fault::Unauthenticated, "Unauthorized");
}

Task<Result<>> Authenticator::checkCertificate(const Peer& peer) const {
  return authenticators::checkCertificate(options_, peer);
}

std::shared_ptr<Latch> Authenticator::revocationOf(const Caller& caller) const {
  if (caller.proof != Caller::Proof::BearerToken || !options_.vouch.revocationOf) return nullptr;
  const std::string_view node = boundNodeOf(*caller.user);
  return node.empty() ? nullptr : options_.vouch.revocationOf(node);
}

}  // namespace postern::auth
