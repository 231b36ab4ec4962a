#pragma once

#include <string>
#include <vector>

#include "auth/authenticator.h"

namespace postern::rotation {

// Digests of the tokens that rotations have ended. The cluster keeps them, so that a server which
// missed a rotation, or was restored from a backup, does not take such a token again. Does no I/O.
struct RetiredTokens {
  static constexpr size_t kMost = 64;

  void noteChange(const auth::JoinPasswords& before, const auth::JoinPasswords& after);
  // With a random token in place of each that was ended.
  [[nodiscard]] auth::JoinPasswords replacedIn(auth::JoinPasswords passwords) const;

  std::vector<std::string> digests;  // The oldest first.
};

}  // namespace postern::rotation
