#include "auth/authenticators/authenticators.h"
#include "base/crypto.h"

namespace postern::auth::authenticators {
namespace {

const SharedUser kServerTokenUser = std::make_shared<User>("postern:server-token");

bool mayShowServerToken(const Attempt& attempt) {
  return attempt.access == Access::ServerToken && attempt.credentials("basic");
}

Task<Result<Outcome>> checkServerToken(Attempt& attempt) {
  const JoinPasswords& known = attempt.options.joinPasswords;
  const std::string password = passwordIn(attempt.credentials("basic").value());
  if (secretsEqual(password, known.server))
    co_return attempt.accept(Caller::Proof::ServerToken, kServerTokenUser);
  if (secretsEqual(password, known.agent)) co_return Outcome::Passed;
  co_return fail(Fault::Unauthenticated,
                 "the token is wrong, or has been rotated; copy a running server's token file");
}

}  // namespace

const Method kServerToken{mayShowServerToken, checkServerToken};

}  // namespace postern::auth::authenticators
