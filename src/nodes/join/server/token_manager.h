#pragma once

#include "auth/authenticator.h"
#include "auth/credentials/token_id.h"
#include "base/published.h"
#include "nodes/join/server/clock_check.h"
#include "nodes/join/server/passwords.h"
#include "routing/policy.h"
#include "store/records.h"

namespace postern::join {

// Makes bootstrap tokens, and holds them to their terms. Lives on the control loop.
class TokenManager {
 public:
  // `pin` is the server CA's hash.
  TokenManager(std::unique_ptr<store::TokenBackend> backend, Passwords& passwords,
               const routing::Policy& policy, std::string pin, const ClockCheck& clock);

  void usePin(std::string pin) { pin_ = std::move(pin); }
  void usePasswords(const auth::JoinPasswords& passwords) { lasting_.set(passwords); }
  Task<> load() { return tokens_.load(); }
  // Also mends those that a fast clock has dated. Never ends.
  Task<> deleteExpired();

  // For administrators. docs/reference/routes.md has the request.
  Task<Result<json::Value>> create(json::Value request);
  [[nodiscard]] Result<json::Value> list() const;
  Task<Result<json::Value>> remove(std::string id);

  [[nodiscard]] Result<> authenticate(const auth::BootstrapLogin& login) const;
  // Refuses a token that is for another node, or has been used by one.
  [[nodiscard]] Result<> vetUse(const std::string& id, const std::string& node) const;
  // Refuses a token that another machine has used, even for the same node.
  Task<Result<>> vetUser(std::string id, std::string password);
  // For a new claim, before that is stored. The same machine may spend it again. Gives its labels
  // and taints.
  Task<Result<kube::LabelsAndTaints>> spend(std::string id, std::string node, std::string password,
                                            std::string passwordHash);

  // Of a secret that has been authenticated, and is no bootstrap token's. From any loop.
  [[nodiscard]] Result<auth::TokenId> identify(std::string_view secret) const;
  [[nodiscard]] auth::TokenId agentToken() const;
  // Whether the token with this id could still join a name of its holder's choice.
  [[nodiscard]] bool isReusable(const std::string& id) const;
  enum class Use : uint8_t { Joining, TlsBootstrap };
  // The ids of all such tokens. The agent token stands for those that are derived from it.
  [[nodiscard]] Result<std::vector<std::string>> allReusable(Use use) const;

 private:
  [[nodiscard]] Result<> checkLoaded() const;
  Task<> dateBackTokens();

  store::Tokens tokens_;
  Passwords& passwords_;
  const routing::Policy& policy_;
  std::string pin_;
  const ClockCheck& clock_;
  Published<auth::JoinPasswords> lasting_;
};

}  // namespace postern::join
