#pragma once

#include <functional>
#include <string>
#include <vector>

#include "auth/call.h"
#include "auth/reviewer.h"

namespace postern::auth {

// Says who sent a request: by join token, a front proxy's headers, a certificate or a bearer token,
// in that order. A bad credential with no good one is an error, never an anonymous caller.
class Authenticator {
 public:
  // Refuses a certificate that its node's record does not stand behind.
  using Vouch = std::function<Task<Result<>>(const ClientCertificate&)>;

  struct Options {
    std::vector<std::string> joinPasswords;
    Vouch vouch;
    Reviewer* reviewer;  // Null with no Kubernetes. Bearer tokens are then ignored.
    bool allowsAnonymous;
  };

  explicit Authenticator(Options options) : options_(std::move(options)) {}

  // Fills in the call's caller.
  [[nodiscard]] Task<Result<>> authenticate(Call& call) const;
  // Checked on every use, since a connection can outlast a certificate or a node.
  [[nodiscard]] Task<Result<>> checkCertificate(const Peer& peer) const;

 private:
  [[nodiscard]] Result<> checkJoinToken(std::string_view basic) const;
  [[nodiscard]] Task<Result<>> checkBearerToken(Caller& caller, std::string_view token) const;

  Options options_;
};

}  // namespace postern::auth
