#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "auth/credentials/token.h"
#include "base/time.h"

// Names the token that a machine joins with, so that a record can remember it without its secret.
namespace postern::auth {

struct TokenId {
  enum class Kind : uint8_t {
    Agent,
    Server,
    Temporary,  // Derived from the agent token.
    Bootstrap,
    User,  // Another member of system:bootstrappers.
  };

  static TokenId ofAgentToken(std::string_view password);
  static TokenId ofServerToken(std::string_view password);
  static TokenId ofTemporaryToken(std::string_view agentPassword, std::string_view id);
  // Of a Kubernetes user, who may be a bootstrap token.
  static TokenId ofUser(std::string_view name);
  static std::optional<TokenId> parse(std::string_view text);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string_view kindName() const;
  // For a temporary token: the agent token that it is derived from, and its end.
  [[nodiscard]] TokenId parent() const;
  [[nodiscard]] WallTime expires() const;
  bool operator==(const TokenId&) const = default;

  Kind kind;
  std::string value;
};

// A temporary token looks like a bootstrap token, but is stored nowhere: its id is its end, and its
// secret is the agent token's signature of that. So it can be printed before the API server is up,
// every server takes it, and it ends with the agent token.
constexpr std::chrono::seconds kTemporaryTokenLifetime = 24h;
BootstrapLogin temporaryToken(std::string_view agentPassword, WallTime expires);
// Nothing, unless it is derived from that agent token.
std::optional<WallTime> endOfTemporaryToken(const BootstrapLogin& login,
                                            std::string_view agentPassword);

}  // namespace postern::auth
