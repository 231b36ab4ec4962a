#include "auth/authenticator.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::auth {

Task<Result<Caller>> Authenticator::authenticate(const Peer& peer,
                                                 const http::Headers& headers) const {
  const auto authorization = cut(headers.get("authorization"), " ");
  const std::string scheme = authorization ? lowerCase(authorization->first) : "";
  if (authorization && scheme == "basic") {
    CO_TRY(checkJoinToken(authorization->second));
    co_return Caller{peer, Caller::Proof::JoinToken};
  }
  if (peer.presented) {
    const auto valid = co_await checkCertificate(peer);
    if (valid) co_return Caller{peer, Caller::Proof::Certificate};
    if (scheme != "bearer") co_return fail(valid.error());
  }
  co_return Caller{peer, scheme == "bearer" ? Caller::Proof::BearerToken : Caller::Proof::None};
}

Task<Result<>> Authenticator::checkCertificate(const Peer& peer) const {
  if (!peer.presented) co_return fail(Fault::Unauthenticated, "no client certificate was sent");
  if (!*peer.presented) co_return fail(peer.presented->error());
  const ClientCertificate& certificate = **peer.presented;
  if (wallNow() > certificate.notAfter) {
    co_return fail(Fault::Unauthenticated, "the client certificate expired at {}",
                   formatTime(certificate.notAfter));
  }
  if (certificate.owner().empty()) co_return {};
  co_return co_await vouch_(certificate);
}

Result<> Authenticator::checkJoinToken(std::string_view basic) const {
  // Agents send the user "node" whichever token they hold, so only the password counts.
  const std::string decoded = fromBase64(basic).value_or("");
  const auto login = cut(decoded, ":");
  const auto matches = [&](const std::string& known) { return secretsEqual(login->second, known); };
  if (login && std::ranges::any_of(joinPasswords_, matches)) return {};
  return fail(Fault::Unauthenticated,
              "the token is wrong or cut short; copy all of the server's agent-token file");
}

}  // namespace postern::auth
