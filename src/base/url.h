#pragma once

#include <string>
#include <string_view>

#include "base/address.h"
#include "base/error.h"

namespace postern {

// The address of a server or a proxy.
struct Url {
  bool secure = true;
  HostPort authority;
  std::string userinfo;  // Decoded "user:password". A secret: text() leaves it out.
  std::string path;      // Empty, or a prefix with no slash at its end.

  // Errors never repeat the text, which may hold a password.
  static Result<Url> parse(std::string_view text);

  [[nodiscard]] std::string text() const;
};

}  // namespace postern
