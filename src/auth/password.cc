#include "auth/password.h"

#include <openssl/evp.h>

#include <cstdint>

#include "base/bytes.h"
#include "base/crypto.h"
#include "base/encoding.h"
#include "base/text.h"

namespace postern::auth {
namespace {

struct Cost {
  uint8_t log2N;
  uint8_t r;
  uint8_t p;
};

constexpr Cost kCheap{4, 8, 1};
constexpr Cost kFull{15, 8, 1};
constexpr size_t kKeySize = 64;
constexpr uint64_t kMostMemory = uint64_t{129} << 20;

Result<std::string> derive(std::string_view password, std::string_view salt, Cost cost) {
  std::string key(kKeySize, '\0');
  if (cost.log2N > 20 || cost.p > 4 ||
      EVP_PBE_scrypt(password.data(), password.size(), asOctets(salt.data()), salt.size(),
                     uint64_t{1} << cost.log2N, cost.r, cost.p, kMostMemory, asOctets(key.data()),
                     key.size()) != 1) {
    return fail(Fault::Internal, "the password hash's cost is out of range");
  }
  return key;
}

}  // namespace

bool isCheapToHash(std::string_view password) { return password.size() >= 32 && fromHex(password); }

bool isCheapToVerify(std::string_view hash) {
  return hash.contains(fmt::format(":{}:{}:{}:", kCheap.log2N, kCheap.r, kCheap.p));
}

Result<std::string> hashPassword(std::string_view password) {
  const Cost cost = isCheapToHash(password) ? kCheap : kFull;
  const std::string salt = randomBytes(8);
  TRY_ASSIGN(const std::string key, derive(password, salt, cost));
  std::string encoded = toBase64(key);
  std::erase(encoded, '=');
  return fmt::format("$1:{}:{}:{}:{}:{}", toHex(salt), cost.log2N, cost.r, cost.p, encoded);
}

Result<bool> verifyPassword(std::string_view password, std::string_view hash) {
  const auto fields = splitList(hash, ':');
  if (fields.size() == 6 && fields[0] == "$1") {
    const auto salt = fromHex(fields[1]);
    const auto log2N = parseNumber<uint8_t>(fields[2]);
    const auto r = parseNumber<uint8_t>(fields[3]);
    const auto p = parseNumber<uint8_t>(fields[4]);
    const auto stored = fromBase64(fields[5]);
    if (salt && log2N && r && p && stored && stored->size() == kKeySize) {
      TRY_ASSIGN(const std::string key, derive(password, *salt, {*log2N, *r, *p}));
      return secretsEqual(key, *stored);
    }
  }
  return fail(Fault::Internal, "the stored password hash is damaged");
}

}  // namespace postern::auth
