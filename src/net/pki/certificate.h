#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/error.h"
#include "base/time.h"
#include "net/pki/key.h"

struct x509_st;

namespace postern::pki {

// Whom a certificate is about.
struct Subject {
  std::string commonName;
  std::vector<std::string> organizations;
  std::vector<std::string> dnsNames;
  std::vector<Ip> addresses;
  std::vector<std::string> uris;

  bool operator==(const Subject&) const = default;
};

// Immutable, and cheap to copy.
class Certificate {
 public:
  // Takes over one reference.
  explicit Certificate(x509_st* certificate);

  [[nodiscard]] Subject subject() const;
  // The subject's values of the attribute with this dotted OID.
  [[nodiscard]] std::vector<std::string> attribute(const char* oid) const;
  [[nodiscard]] WallTime notBefore() const;
  [[nodiscard]] WallTime notAfter() const;
  // In the last third of its life, or dated in the future by a clock that has since been set.
  [[nodiscard]] bool wantsRenewal() const;

  [[nodiscard]] bool isAuthority() const;
  [[nodiscard]] bool isSelfSigned() const;
  [[nodiscard]] bool belongsTo(const Key& key) const;
  [[nodiscard]] bool isSignedBy(const Certificate& issuer) const;
  // Its own key's identifier and its issuer's, shortened. Empty if it has none.
  [[nodiscard]] std::string keyId() const;
  [[nodiscard]] std::string issuerKeyId() const;
  // SHA-256 of the public key's DER, in hex.
  [[nodiscard]] std::string keyFingerprint() const;

  [[nodiscard]] std::string pem() const;
  [[nodiscard]] std::string der() const;
  [[nodiscard]] x509_st* get() const { return certificate_.get(); }

 private:
  std::shared_ptr<x509_st> certificate_;
};

// A leaf and its issuers, or a bundle of CAs.
using Chain = std::vector<Certificate>;

// At least one certificate. Other PEM blocks are skipped.
Result<Chain> parseChain(std::string_view pem);
Result<Chain> loadChain(const std::string& path);
std::string toPem(const Chain& chain);

// A chain, and the key of its first certificate.
struct Credential {
  static Result<Credential> of(Chain chain, Key key);
  // From STEM.crt and STEM.key.
  static Result<Credential> load(const std::string& stem);
  [[nodiscard]] Result<> save(const std::string& stem) const;

  Chain chain;
  Key key;
};

}  // namespace postern::pki
