#include "auth/authenticator.h"

#include <algorithm>

#include "auth/bearer_token.h"
#include "auth/credentials/token.h"
#include "auth/credentials/token_id.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::auth {

namespace {

const SharedUser kJoinTokenUser = std::make_shared<User>("postern:join-token");
const SharedUser kServerTokenUser = std::make_shared<User>("postern:server-token");
const SharedUser kPeerUser = std::make_shared<User>(std::string(kServerUser));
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
    return fail(Fault::Unauthenticated,
                "the front proxy's headers have a control character or an outer space");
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

std::string_view boundNodeOf(const User& user) {
  static const std::string key = "authentication.kubernetes.io/node-name";
  const auto bound = user.extra.find(key);
  if (bound == user.extra.end() || bound->second.empty()) return {};
  return bound->second.front();
}

Task<Result<>> Authenticator::authenticate(Call& call, Access access) const {
  if (access == Access::KonnectivityAgent) return authenticateAgent(call);
  if (access == Access::ServerToken || access == Access::Peer)
    return authenticateServer(call, access);
  return authenticateUser(call, access == Access::Joiner);
}

Task<Result<>> Authenticator::authenticateServer(Call& call, Access access) const {
  if (access == Access::Peer && wallNow() <= call.caller.peer.serverUntil) {
    co_return accept(call.caller, Caller::Proof::Peer, kPeerUser);
  }
  const auto login = cut(call.request.headers.get("authorization"), " ");
  if (access == Access::ServerToken && login && equalsIgnoringCase(login->first, "basic")) {
    const std::string password = passwordIn(login->second);
    if (secretsEqual(password, options_.joinPasswords.server)) {
      co_return accept(call.caller, Caller::Proof::ServerToken, kServerTokenUser);
    }
    if (!secretsEqual(password, options_.joinPasswords.agent)) {
      co_return fail(Fault::Unauthenticated,
                     "the token is wrong, or has been rotated; copy a running server's token file");
    }
  }
  // Whoever else is known is turned away by name.
  co_return co_await authenticateUser(call, false);
}

Task<Result<>> Authenticator::authenticateUser(Call& call, bool mayJoin) const {
  Caller& caller = call.caller;
  const Peer& peer = caller.peer;
  const http::Headers& headers = call.request.headers;
  // First, so that it is gone from the request whichever credential decides.
  const Result<std::string> subprotocolToken = takeSubprotocolToken(call.request);

  if (peer.isEgressSocket) co_return accept(caller, Caller::Proof::EgressSocket, kEgressSocketUser);
  Result<> outcome;
  const auto authorization = cut(headers.get("authorization"), " ");
  const bool isBasic = authorization && equalsIgnoringCase(authorization->first, "basic");
  // Postern alone judges a bootstrap token that joins: the API server knows nothing of its terms.
  const bool isBootstrap = mayJoin && authorization &&
                           equalsIgnoringCase(authorization->first, "bearer") &&
                           BootstrapLogin::parse(authorization->second);
  if (isBasic || isBootstrap) {
    std::string secret =
        isBasic ? passwordIn(authorization->second) : std::string(authorization->second);
    outcome = co_await checkJoinToken(caller, std::move(secret), mayJoin);
    if (outcome) co_return {};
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
    if (token.empty() || options_.reviewer == nullptr || isBootstrap) continue;
    outcome = co_await checkBearerToken(caller, token);
    if (!outcome) continue;
    // The forwarder may pass that header on, so it must hold no token but the one that decided.
    if (token != tokens.front()) call.request.headers.remove("authorization");
    co_return {};
  }
  CO_TRY(outcome);
  CO_TRY(subprotocolToken);
  if (options_.allowsAnonymous) co_return {};
  co_return fail(Fault::Unauthenticated, "Unauthorized");
}

Task<Result<>> Authenticator::authenticateAgent(Call& call) const {
  Caller& caller = call.caller;
  const Peer& peer = caller.peer;
  const AgentTrust& agents = options_.agents;
  const auto acceptIfListed = [&] {
    const bool listed = std::ranges::count(agents.users, caller.user->name) > 0;
    if (listed) caller.proof = Caller::Proof::KonnectivityAgent;
    return listed;
  };
  if (agents.authorities && !peer.chain.empty() &&
      agents.authorities->verify(peer.chain, pki::Usage::Client)) {
    const std::string name =
        "konnectivity:" + printable(peer.chain.front().subject().commonName, 253);
    co_return accept(caller, Caller::Proof::KonnectivityAgent, std::make_shared<User>(name));
  }
  // Whoever else is known is turned away by name.
  const std::string token(bearerToken(call));
  if (token.empty() || options_.reviewer == nullptr) {
    CO_TRY(co_await authenticateUser(call, false));
    if (caller.proof == Caller::Proof::Certificate) acceptIfListed();
    co_return {};
  }
  if (peer.presented && co_await checkCertificate(peer) && acceptCertificate(caller) &&
      acceptIfListed())
    co_return {};
  CO_TRY(co_await checkBearerToken(caller, token, agents.audience));
  acceptIfListed();
  co_return {};
}

Task<Result<>> Authenticator::checkBearerToken(Caller& caller, std::string_view token,
                                               std::string_view audience) const {
  CO_TRY_ASSIGN(SharedUser user,
                co_await options_.reviewer->reviewToken(token, caller.peer.address, audience));
  if (const std::string_view node = boundNodeOf(*user); !node.empty() && options_.vouch.forNode)
    CO_TRY(options_.vouch.forNode(node, token));
  co_return accept(caller, Caller::Proof::BearerToken, std::move(user));
}

std::shared_ptr<Latch> Authenticator::revocationOf(const Caller& caller) const {
  if (caller.proof != Caller::Proof::BearerToken || !options_.vouch.revocationOf) return nullptr;
  const std::string_view node = boundNodeOf(*caller.user);
  return node.empty() ? nullptr : options_.vouch.revocationOf(node);
}

Task<Result<>> Authenticator::checkCertificate(const Peer& peer) const {
  if (!peer.presented) co_return fail(Fault::Unauthenticated, "no client certificate was sent");
  if (!*peer.presented) co_return fail(peer.presented->error());
  const ClientCertificate& certificate = **peer.presented;
  if (certificate.owner().empty() && certificate.issuedUnder.empty())
    co_return checkExpiry(certificate.notAfter);
  co_return co_await options_.vouch.forCertificate(certificate);
}

Task<Result<>> Authenticator::checkJoinToken(Caller& caller, std::string secret,
                                             bool mayJoin) const {
  const JoinPasswords& known = options_.joinPasswords;
  if (secretsEqual(secret, known.agent) || secretsEqual(secret, known.server)) {
    co_return accept(caller, Caller::Proof::JoinToken, kJoinTokenUser);
  }
  // An old agent sends one as a password.
  if (const auto login = BootstrapLogin::parse(secret); login && mayJoin) {
    if (const auto end = endOfTemporaryToken(*login, known.agent)) {
      // The hour is for servers whose clocks differ.
      if (*end > wallNow() + kTemporaryTokenLifetime + 1h) {
        co_return fail(Fault::Unauthenticated,
                       "the token is dated in the future, so a server's clock is or was wrong; "
                       "copy the server's temporary-token file again");
      }
      if (wallNow() < *end) co_return accept(caller, Caller::Proof::JoinToken, kJoinTokenUser);
      co_return fail(Fault::Unauthenticated,
                     "the token expired at {}; copy the server's temporary-token file again",
                     formatTime(*end));
    }
    CO_TRY(co_await options_.checkBootstrapToken(*login));
    const User user{.name = std::string(kBootstrapUserPrefix) + login->id,
                    .groups = {std::string(kBootstrappersGroup)}};
    co_return accept(caller, Caller::Proof::JoinToken, std::make_shared<User>(user));
  }
  co_return fail(Fault::Unauthenticated,
                 "the token is wrong or cut short; copy all of the server's agent-token file");
}

}  // namespace postern::auth
