#include "net/pki/key.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "base/crypto.h"
#include "base/file.h"
#include "net/pki/openssl.h"

namespace postern::pki {

Key::Key(EVP_PKEY* key) : key_(key, EVP_PKEY_free) { require(key != nullptr); }

Key Key::generate() { return Key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")); }

Key Key::generateRsa() { return Key(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", size_t{2048})); }

Result<Key> Key::fromPem(std::string_view pem) {
  TRY_ASSIGN(const std::vector<Key> all, allInPem(pem));
  return all.front();
}

Result<std::vector<Key>> Key::allInPem(std::string_view pem) {
  const auto neverPrompt = [](char*, int, int, void*) { return -1; };
  const auto reader = readerOf(pem);
  std::vector<Key> all;
  while (BIO_eof(reader.get()) != 1) {
    EVP_PKEY* key = PEM_read_bio_PrivateKey(reader.get(), nullptr, neverPrompt, nullptr);
    if (key == nullptr) break;
    all.emplace_back(key);
  }
  ERR_clear_error();
  if (!all.empty()) return all;
  if (pem.contains("BEGIN ENCRYPTED PRIVATE KEY") || pem.contains("Proc-Type: 4,ENCRYPTED")) {
    return fail(Fault::Invalid,
                "its private key is encrypted, and Postern asks for no passphrase; `openssl pkey "
                "-in FILE` prints it decrypted");
  }
  return fail(
      Fault::Invalid, "it holds no unencrypted PEM private key{}",
      looksLikeDer(pem) ? "; if it is DER, `openssl pkey -inform der -in FILE` converts it" : "");
}

Result<Key> Key::load(const std::string& path) {
  TRY_ASSIGN(const std::string pem, readFile(path));
  auto key = fromPem(pem);
  if (!key) return key.error().within("{}", path);
  return key;
}

Result<Key> Key::fromSigningRequest(std::string_view der) {
  const uint8_t* cursor = asOctets(der.data());
  const auto request =
      own(d2i_X509_REQ(nullptr, &cursor, static_cast<long>(der.size())), X509_REQ_free);
  EVP_PKEY* found = request ? X509_REQ_get_pubkey(request.get()) : nullptr;
  ERR_clear_error();
  if (found == nullptr) return fail(Fault::Invalid, "the body is not a DER certificate request");
  Key key(found);

  const int bits = EVP_PKEY_get_bits(found);
  const bool sound = (EVP_PKEY_is_a(found, "RSA") == 1 && bits >= 2048 && bits <= 8192) ||
                     (EVP_PKEY_is_a(found, "EC") == 1 && bits >= 256) ||
                     EVP_PKEY_is_a(found, "ED25519") == 1;
  if (!sound) {
    return fail(Fault::Invalid,
                "the request's key must be ECDSA of 256 bits or more, Ed25519, or RSA of 2048 to "
                "8192 bits");
  }
  if (X509_REQ_verify(request.get(), found) != 1) {
    ERR_clear_error();
    return fail(Fault::Invalid, "the certificate request is not signed by its own key");
  }
  return key;
}

std::string Key::fingerprint() const { return sha256(derOf(get(), i2d_PUBKEY)); }

std::string Key::privatePem() const {
  return written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string Key::signingRequest() const {
  const auto request = own(X509_REQ_new(), X509_REQ_free);
  require(X509_REQ_set_pubkey(request.get(), get()) == 1);
  require(X509_REQ_sign(request.get(), get(), nullptr) > 0);
  return derOf(request.get(), i2d_X509_REQ);
}

}  // namespace postern::pki
