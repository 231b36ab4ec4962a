#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "net/pki/certificate.h"

namespace postern::auth {

// k3s's secure token: K10<hash of the CA>::<user>:<password>, or ::<id>.<secret> for a bootstrap
// token. No error here repeats any of it.
struct Token {
  static Result<Token> parse(std::string_view text);
  static Result<Token> load(const std::string& path);

  [[nodiscard]] std::string text() const;

  // The value of an agent's Authorization header.
  [[nodiscard]] std::string authorization() const;

  std::string pin;
  std::string user;  // Empty for a bootstrap token.
  std::string password;
};

// Of what follows "Basic". Agents send the user "node" whichever token they hold, so only the
// password counts.
std::string passwordIn(std::string_view basic);

// Kubernetes' bootstrap token: ID.SECRET, of 6 and 16 lower-case letters and digits.
struct BootstrapLogin {
  static std::optional<BootstrapLogin> parse(std::string_view text);
  static BootstrapLogin random();
  static bool isId(std::string_view text);
  [[nodiscard]] std::string text() const { return id + "." + secret; }

  std::string id;
  std::string secret;
};

// A CA bundle's hash as k3s takes it, and the certificates which that hash vouches for.
struct PinnedBundle {
  static Result<PinnedBundle> of(std::string_view pem);
  // Those of the bundle's certificates that the pin vouches for, which may be none. While a CA is
  // being rotated, the old one's pin still vouches for it.
  static Result<pki::Chain> vouchedFor(std::string_view pem, std::string_view pin);

  std::string pin;
  pki::Chain authorities;
};

}  // namespace postern::auth
