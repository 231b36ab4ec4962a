#include <algorithm>

#include "auth/authenticators/authenticators.h"
#include "auth/bearer_token.h"

namespace postern::auth::authenticators {
namespace {

bool isForAgents(const Attempt& attempt) { return attempt.access == Access::KonnectivityAgent; }

Task<Result<Outcome>> checkAgent(Attempt& attempt) {
  const Peer& peer = attempt.peer();
  const AgentTrust& agents = attempt.options.agents;
  if (const auto chain = peer.chain.unpack();
      chain && agents.authorities && agents.authorities->verify(*chain, pki::Usage::Client)) {
    const std::string name = "konnectivity:" + printable(chain->front().subject().commonName, 253);
    co_return attempt.accept(Caller::Proof::KonnectivityAgent, std::make_shared<User>(name));
  }
  const std::string token(bearerToken(attempt.call));
  if (token.empty() || attempt.options.reviewer == nullptr) co_return Outcome::Passed;
  if (peer.presented && co_await checkCertificate(attempt.options, peer)) {
    acceptCertificate(attempt);
    if (promoteIfListedAgent(attempt)) co_return Outcome::Accepted;
  }
  CO_TRY(co_await reviewToken(attempt, token, agents.audience));
  promoteIfListedAgent(attempt);
  co_return Outcome::Accepted;
}

}  // namespace

const Method kKonnectivityAgent{isForAgents, checkAgent};

bool promoteIfListedAgent(Attempt& attempt) {
  Caller& caller = attempt.call.caller;
  const bool listed = std::ranges::count(attempt.options.agents.users, caller.user->name) > 0;
  if (listed) caller.proof = Caller::Proof::KonnectivityAgent;
  return listed;
}

}  // namespace postern::auth::authenticators
