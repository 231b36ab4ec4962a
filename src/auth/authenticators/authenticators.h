#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "auth/authenticator.h"
#include "base/text.h"

// auth/authenticators/ holds the ways in which a caller can prove who it is, each in the file of
// its name. To add one, declare it here, and give it its place in the list in
// auth/authenticator.cc.
namespace postern::auth::authenticators {

enum class Outcome : uint8_t { Accepted, Passed };

// One request on its way down the list.
struct Attempt {
  Outcome accept(Caller::Proof proof, SharedUser user) {
    call.caller.proof = proof;
    call.caller.user = std::move(user);
    return Outcome::Accepted;
  }

  // What follows the scheme in the Authorization header, if it has that scheme.
  [[nodiscard]] std::optional<std::string_view> credentials(std::string_view scheme) const {
    const auto parts = cut(call.request.headers.get("authorization"), " ");
    if (!parts || !equalsIgnoringCase(parts->first, scheme)) return std::nullopt;
    return parts->second;
  }

  [[nodiscard]] const Peer& peer() const { return call.caller.peer; }

  Call& call;
  Access access;
  const Authenticator::Options& options;
  std::string subprotocolToken;
  // What is wrong with a credential that has been passed over. The caller is refused with this,
  // unless a later one is accepted.
  Result<> complaint;
};

struct Method {
  // Whether the route takes this kind of credential, and the request may have one.
  bool (*appliesTo)(const Attempt&);
  // An error refuses the request at once.
  Task<Result<Outcome>> (*check)(Attempt&);
};

extern const Method kKonnectivityAgent;
extern const Method kPeerServer;
extern const Method kServerToken;
extern const Method kEgressSocket;
extern const Method kJoinToken;
extern const Method kFrontProxy;
extern const Method kClientCertificate;
extern const Method kReviewedToken;

// What one authenticator lends to another.

Task<Result<>> checkCertificate(const Authenticator::Options& options, const Peer& peer);
// For one that has been checked.
void acceptCertificate(Attempt& attempt);
// Accepts the user that the API server names for the token.
Task<Result<>> reviewToken(Attempt& attempt, std::string_view token,
                           std::string_view audience = {});
// As a bearer token, on a route that is for joining.
bool showsBootstrapToken(const Attempt& attempt);
// Makes an accepted caller a Konnectivity agent, if the options list its user.
bool promoteIfListedAgent(Attempt& attempt);

}  // namespace postern::auth::authenticators
