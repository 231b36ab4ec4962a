#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "async/concurrency.h"
#include "auth/call.h"
#include "auth/credentials/token.h"
#include "auth/reviewer.h"
#include "auth/router.h"

// auth/ answers two questions about each request: who sent it (Authenticator), and whether they may
// do it (Authorizer). What Postern cannot decide itself it asks the API server, and caches the
// answer. Each Route declares who may call it, so no handler can be reached without a rule.

namespace postern::auth {

struct JoinPasswords {
  bool operator==(const JoinPasswords&) const = default;

  std::string agent;
  std::string server;
};

// The node that a service-account token is bound to, by itself or by its pod. Or nothing.
std::string_view boundNodeOf(const User& user);

// Who may be a Konnectivity agent.
struct AgentTrust {
  std::vector<std::string> users;
  std::string audience;                   // Of their tokens.
  std::optional<pki::Trust> authorities;  // Whoever these have certified, too.
};

// Says who sent a request, by trying each of auth/authenticators/ in turn. A bad credential with no
// good one is an error, never an anonymous caller.
class Authenticator {
 public:
  struct Vouch {
    // Refuses a certificate that has expired, or that its node's record does not stand behind.
    std::function<Task<Result<>>(const ClientCertificate&)> forCertificate;
    // Refuses the tokens of a node's pods, which whoever has the node can read. May be empty.
    std::function<Result<>(std::string_view node, std::string_view token)> forNode;
    // Opens when the node is next revoked. Empty if `forNode` is.
    std::function<std::shared_ptr<Latch>(std::string_view node)> revocationOf;
  };

  using CheckBootstrapToken = std::function<Task<Result<>>(BootstrapLogin)>;

  struct Options {
    JoinPasswords joinPasswords;
    Vouch vouch;
    CheckBootstrapToken checkBootstrapToken;
    AgentTrust agents;
    Reviewer* reviewer;  // Null with no Kubernetes. Other bearer tokens are then ignored.
    bool allowsAnonymous;
  };

  explicit Authenticator(Options options) : options_(std::move(options)) {}

  // Fills in the call's caller. Some credentials count only on routes that are meant for them.
  [[nodiscard]] Task<Result<>> authenticate(Call& call, Access access) const;
  // Checked on every use, since a connection can outlast a certificate or a node.
  [[nodiscard]] Task<Result<>> checkCertificate(const Peer& peer) const;
  // Opens when the node that the caller's token is bound to is revoked. Null if there is none.
  [[nodiscard]] std::shared_ptr<Latch> revocationOf(const Caller& caller) const;

  void usePasswords(JoinPasswords passwords) { options_.joinPasswords = std::move(passwords); }

 private:
  Options options_;
};

}  // namespace postern::auth
