#include "base/crypto.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <memory>
#include <stdexcept>

#include <openssl/evp.h>
#include "base/bytes.h"
#include "base/encoding.h"

namespace postern {
namespace {

constexpr size_t kSizeOfNonce = 12;
constexpr int kSizeOfTag = 16;

// The tag is made, or else checked.
std::optional<std::string> runGcm(bool encrypts, std::string_view key, std::string_view nonce,
                                  std::string_view context, std::string_view input,
                                  std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owned(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owned.get();
  std::string output(input.size(), '\0');
  int size = 0;
  const auto update = [&](uint8_t* into, std::string_view bytes) {
    return EVP_CipherUpdate(cipher, into, &size, asOctets(bytes.data()),
                            static_cast<int>(bytes.size())) == 1;
  };
  const auto passTag = [&](int request) {
    return EVP_CIPHER_CTX_ctrl(cipher, request, kSizeOfTag, tag.data()) == 1;
  };
  const bool isDone = cipher != nullptr && key.size() == 32 &&
                      EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, asOctets(key.data()),
                                        asOctets(nonce.data()), encrypts ? 1 : 0) == 1 &&
                      update(nullptr, context) && update(asOctets(output.data()), input) &&
                      (encrypts || passTag(EVP_CTRL_AEAD_SET_TAG)) &&
                      EVP_CipherFinal_ex(cipher, nullptr, &size) == 1 &&
                      (!encrypts || passTag(EVP_CTRL_AEAD_GET_TAG));
  return isDone ? std::optional(std::move(output)) : std::nullopt;
}

}  // namespace

std::string seal(std::string_view key, std::string_view plain, std::string_view context) {
  const std::string nonce = randomBytes(kSizeOfNonce);
  std::string tag(kSizeOfTag, '\0');
  const auto hidden = runGcm(true, key, nonce, context, plain, tag);
  if (!hidden) throw std::runtime_error("AES-GCM failed: " + opensslReason());
  return nonce + *hidden + tag;
}

std::optional<std::string> unseal(std::string_view key, std::string_view sealed,
                                  std::string_view context) {
  if (sealed.size() < kSizeOfNonce + kSizeOfTag) return std::nullopt;
  std::string tag(sealed.substr(sealed.size() - kSizeOfTag));
  sealed.remove_suffix(kSizeOfTag);
  return runGcm(false, key, sealed.substr(0, kSizeOfNonce), context, sealed.substr(kSizeOfNonce),
                tag);
}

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
