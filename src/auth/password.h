#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

// Node passwords in k3s's format: $1:<hex salt>:<log2 N>:<r>:<p>:<base64 of scrypt's key>.
// Hashing and verifying may take a tenth of a second, so they belong on a HelperPool.
namespace postern::auth {

// 128 bits in hex cannot be guessed at any speed, so they get a cheap hash. Anything else gets
// k3s's full cost.
Result<std::string> hashPassword(std::string_view password);

// An error means that the hash is damaged, or would cost more than 128 MiB.
Result<bool> verifyPassword(std::string_view password, std::string_view hash);

// Whether hashing this password, or verifying against this hash, takes next to no time.
bool isCheapToHash(std::string_view password);
bool isCheapToVerify(std::string_view hash);

}  // namespace postern::auth
