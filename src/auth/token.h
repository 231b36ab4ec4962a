#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "pki/certificate.h"

namespace postern::auth {

// k3s's secure token: K10<hash of the CA>::<user>:<password>. No error here repeats any of it.
struct Token {
  static Result<Token> parse(std::string_view text);
  static Result<Token> load(const std::string& path);

  [[nodiscard]] std::string text() const;

  std::string pin;
  std::string user;
  std::string password;
};

// A CA bundle's hash as k3s takes it, and the certificates which that hash vouches for.
struct PinnedBundle {
  static Result<PinnedBundle> of(std::string_view pem);

  std::string pin;
  pki::Chain authorities;
};

}  // namespace postern::auth
