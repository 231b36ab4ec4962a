#include "auth/authenticator.h"

#include <algorithm>

#include "auth/bearer_token.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::auth {

namespace {

const SharedUser kJoinTokenUser = std::make_shared<User>("postern:join-token");
const SharedUser kEgressSocketUser = std::make_shared<User>(
    User{.name = "postern:egress-socket", .groups = {std::string(kMastersGroup)}});

Result<> accept(Caller& caller, Caller::Proof proof, SharedUser user) {
  caller.proof = proof;
  caller.user = std::move(user);
  return {};
}

Result<> acceptFrontProxy(Caller& caller, const http::Headers& headers) {
  User user = User::fromHeaders(headers, kFrontProxyHeaders);
  if (!user.fitsInHeaders()) {
    return fail(Fault::Unauthenticated, "the front proxy's headers have a control character");
  }
  user.markAuthenticated();
  return accept(caller, Caller::Proof::FrontProxy, std::make_shared<User>(std::move(user)));
}

Result<> acceptCertificate(Caller& caller) {
  SharedUser& user = caller.peer.certificateUser;
  if (!user) user = std::make_shared<User>(caller.peer.certificate()->toUser());
  return accept(caller, Caller::Proof::Certificate, user);
}

}  // namespace

Task<Result<>> Authenticator::authenticate(Call& call) const {
  Caller& caller = call.caller;
  const Peer& peer = caller.peer;
  const http::Headers& headers = call.request.headers;
  // First, so that it is gone from the request whichever credential decides.
  const Result<std::string> subprotocolToken = takeSubprotocolToken(call.request);

  if (peer.isEgressSocket) co_return accept(caller, Caller::Proof::EgressSocket, kEgressSocketUser);
  Result<> outcome;
  const auto authorization = cut(headers.get("authorization"), " ");
  if (authorization && equalsIgnoringCase(authorization->first, "basic")) {
    outcome = checkJoinToken(authorization->second);
    if (outcome) co_return accept(caller, Caller::Proof::JoinToken, kJoinTokenUser);
  }
  if (!headers.get(kFrontProxyHeaders.name).empty() && wallNow() <= peer.frontProxyUntil) {
    co_return acceptFrontProxy(caller, headers);
  }

  if (peer.presented) {
    Result<> valid = co_await checkCertificate(peer);
    if (valid) co_return acceptCertificate(caller);
    // A node that joins again has a stale certificate, and must hear what is wrong with its token.
    if (outcome) outcome = std::move(valid);
  }
  const std::string fromSubprotocol = subprotocolToken.value_or("");
  const std::array<std::string_view, 2> tokens{bearerToken(call), fromSubprotocol};
  for (const std::string_view token : tokens) {
    if (token.empty() || options_.reviewer == nullptr) continue;
    outcome = co_await checkBearerToken(caller, token);
    if (outcome) co_return {};
  }
  CO_TRY(outcome);
  CO_TRY(subprotocolToken);
  if (options_.allowsAnonymous) co_return {};
  co_return fail(Fault::Unauthenticated, "Unauthorized");
}

Task<Result<>> Authenticator::checkBearerToken(Caller& caller, std::string_view token) const {
  CO_TRY_ASSIGN(SharedUser user,
                co_await options_.reviewer->reviewToken(token, caller.peer.address));
  co_return accept(caller, Caller::Proof::BearerToken, std::move(user));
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
  co_return co_await options_.vouch(certificate);
}

Result<> Authenticator::checkJoinToken(std::string_view basic) const {
  // Agents send the user "node" whichever token they hold, so only the password counts.
  const std::string decoded = fromBase64(basic).value_or("");
  const auto login = cut(decoded, ":");
  const auto matches = [&](const std::string& known) { return secretsEqual(login->second, known); };
  if (login && std::ranges::any_of(options_.joinPasswords, matches)) return {};
  return fail(Fault::Unauthenticated,
              "the token is wrong or cut short; copy all of the server's agent-token file");
}

}  // namespace postern::auth
