#pragma once

#include <functional>
#include <string>
#include <vector>

#include "auth/identity.h"
#include "http/message.h"

namespace postern::auth {

// Says who sent a request: by join token, else by certificate, else by bearer token. A bad
// credential with no good one is an error, never an anonymous caller.
class Authenticator {
 public:
  // Refuses a certificate that its node's record does not stand behind.
  using Vouch = std::function<Task<Result<>>(const ClientCertificate&)>;

  Authenticator(std::vector<std::string> joinPasswords, Vouch vouch)
      : joinPasswords_(std::move(joinPasswords)), vouch_(std::move(vouch)) {}

  [[nodiscard]] Task<Result<Caller>> authenticate(const Peer& peer,
                                                  const http::Headers& headers) const;
  // Checked on every use, since a connection can outlast a certificate or a node.
  [[nodiscard]] Task<Result<>> checkCertificate(const Peer& peer) const;

 private:
  [[nodiscard]] Result<> checkJoinToken(std::string_view basic) const;

  std::vector<std::string> joinPasswords_;
  Vouch vouch_;
};

}  // namespace postern::auth
