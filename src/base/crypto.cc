#include "base/crypto.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <stdexcept>

#include <openssl/evp.h>
#include "base/bytes.h"
#include "base/encoding.h"

namespace postern {

std::string sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  // Looking the algorithm up costs more than hashing a token.
  static const EVP_MD* const kAlgorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (EVP_Digest(bytes.data(), bytes.size(), asOctets(digest.data()), nullptr, kAlgorithm,
                 nullptr) != 1) {
    throw std::runtime_error("SHA-256 failed: " + opensslReason());
  }
  return toHex(digest);
}

std::string sha1Bytes(std::string_view bytes) {
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  if (SHA1(asOctets(bytes.data()), bytes.size(), asOctets(digest.data())) == nullptr) {
    throw std::runtime_error("SHA-1 failed: " + opensslReason());
  }
  return digest;
}

std::string hmacBytes(const char* digest, std::string_view key, std::string_view bytes) {
  std::string code(EVP_MAX_MD_SIZE, '\0');
  size_t size = 0;
  if (EVP_Q_mac(nullptr, "HMAC", nullptr, digest, nullptr, key.empty() ? "" : key.data(),
                key.size(), asOctets(bytes.data()), bytes.size(), asOctets(code.data()),
                code.size(), &size) == nullptr) {
    throw std::runtime_error("HMAC failed: " + opensslReason());
  }
  code.resize(size);
  return code;
}

std::string randomBytes(size_t count) {
  std::string bytes(count, '\0');
  if (RAND_bytes(asOctets(bytes.data()), static_cast<int>(count)) != 1) {
    throw std::runtime_error("no random numbers: " + opensslReason());
  }
  return bytes;
}

std::string randomSecret() { return toHex(randomBytes(16)); }

bool secretsEqual(std::string_view a, std::string_view b) {
  const std::string first = sha256(a);
  const std::string second = sha256(b);
  return CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

std::string opensslReason() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown OpenSSL error";
}

}  // namespace postern
