#include <array>

#include "auth/authenticators/authenticators.h"
#include "auth/bearer_token.h"

namespace postern::auth::authenticators {
namespace {

// Postern alone judges a bootstrap token that joins: the API server knows nothing of its terms.
bool mayShowBearerToken(const Attempt& attempt) { return !showsBootstrapToken(attempt); }

Task<Result<Outcome>> checkBearerTokens(Attempt& attempt) {
  const std::array<std::string_view, 2> tokens{bearerToken(attempt.call), attempt.subprotocolToken};
  for (const std::string_view token : tokens) {
    if (token.empty() || attempt.options.reviewer == nullptr) continue;
    attempt.complaint = co_await reviewToken(attempt, token);
    if (!attempt.complaint) continue;
    // The forwarder may pass that header on, so it must hold no token but the one that decided.
    if (token != tokens.front()) attempt.call.request.headers.remove("authorization");
    co_return Outcome::Accepted;
  }
  co_return Outcome::Passed;
}

}  // namespace

const Method kReviewedToken{mayShowBearerToken, checkBearerTokens};

Task<Result<>> reviewToken(Attempt& attempt, std::string_view token, std::string_view audience) {
  const Authenticator::Options& options = attempt.options;
  CO_TRY_ASSIGN(SharedUser user,
                co_await options.reviewer->reviewToken(token, attempt.peer().address, audience));
  if (const std::string_view node = boundNodeOf(*user); !node.empty() && options.vouch.forNode)
    CO_TRY(options.vouch.forNode(node, token));
  attempt.accept(Caller::Proof::BearerToken, std::move(user));
  co_return {};
}

}  // namespace postern::auth::authenticators
