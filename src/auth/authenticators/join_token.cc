#include "auth/authenticators/authenticators.h"
#include "auth/credentials/token_id.h"
#include "base/crypto.h"

namespace postern::auth::authenticators {
namespace {

const SharedUser kJoinTokenUser = std::make_shared<User>("postern:join-token");

Result<SharedUser> userOfTemporaryToken(WallTime end) {
  // The hour is for servers whose clocks differ.
  if (end > wallNow() + kTemporaryTokenLifetime + 1h) {
    return fail(Fault::Unauthenticated,
                "the token is dated in the future, so a server's clock is or was wrong; "
                "copy the server's temporary-token file again");
  }
  if (wallNow() < end) return kJoinTokenUser;
  return fail(Fault::Unauthenticated,
              "the token expired at {}; copy the server's temporary-token file again",
              formatTime(end));
}

Task<Result<SharedUser>> userOfJoinToken(const Attempt& attempt, std::string secret) {
  const JoinPasswords& known = attempt.options.joinPasswords;
  if (secretsEqual(secret, known.agent) || secretsEqual(secret, known.server))
    co_return kJoinTokenUser;
  // An old agent sends one as a password.
  if (const auto login = BootstrapLogin::parse(secret); login && attempt.access == Access::Joiner) {
    if (const auto end = endOfTemporaryToken(*login, known.agent))
      co_return userOfTemporaryToken(*end);
    CO_TRY(co_await attempt.options.checkBootstrapToken(*login));
    const User user{.name = std::string(kBootstrapUserPrefix) + login->id,
                    .groups = {std::string(kBootstrappersGroup)}};
    co_return std::make_shared<const User>(user);
  }
  co_return fail(Fault::Unauthenticated,
                 "the token is wrong or cut short; copy all of the server's agent-token file");
}

bool showsJoinToken(const Attempt& attempt) {
  return attempt.credentials("basic") || showsBootstrapToken(attempt);
}

Task<Result<Outcome>> checkJoinToken(Attempt& attempt) {
  const auto basic = attempt.credentials("basic");
  std::string secret =
      basic ? passwordIn(*basic) : std::string(attempt.credentials("bearer").value());
  const Result<SharedUser> user = co_await userOfJoinToken(attempt, std::move(secret));
  if (user) co_return attempt.accept(Caller::Proof::JoinToken, *user);
  attempt.complaint = fail(user.error());
  co_return Outcome::Passed;
}

}  // namespace

const Method kJoinToken{showsJoinToken, checkJoinToken};

bool showsBootstrapToken(const Attempt& attempt) {
  if (attempt.access != Access::Joiner) return false;
  const auto bearer = attempt.credentials("bearer");
  return bearer && BootstrapLogin::parse(*bearer);
}

}  // namespace postern::auth::authenticators
