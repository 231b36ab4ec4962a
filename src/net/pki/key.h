#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <vector>
#include "base/error.h"

struct evp_pkey_st;

namespace postern::pki {

// A key pair, or its public half. Immutable, and cheap to copy.
class Key {
 public:
  // Takes over one reference.
  explicit Key(evp_pkey_st* key);

  static Key generate();  // ECDSA P-256.
  static Key generateRsa();
  // PKCS#1, SEC 1 or PKCS#8, not encrypted. Other PEM blocks are skipped.
  static Result<Key> fromPem(std::string_view pem);
  // At least one.
  static Result<std::vector<Key>> allInPem(std::string_view pem);
  static Result<Key> load(const std::string& path);
  // The public key of a DER PKCS#10 request, if it signed the request and is strong enough.
  static Result<Key> fromSigningRequest(std::string_view der);

  [[nodiscard]] std::string privatePem() const;
  // As Certificate::keyFingerprint().
  [[nodiscard]] std::string fingerprint() const;
  // With an empty subject: the server decides every name.
  [[nodiscard]] std::string signingRequest() const;

  [[nodiscard]] evp_pkey_st* get() const { return key_.get(); }

 private:
  std::shared_ptr<evp_pkey_st> key_;
};

}  // namespace postern::pki
