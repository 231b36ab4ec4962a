#pragma once

#include <cstdint>
#include <string>

#include "base/time.h"
#include "net/pki/certificate.h"
#include "net/pki/trust.h"

// net/pki/ reads, issues and verifies keys and X.509 certificates, since a server is also the CA of
// its nodes. It wraps OpenSSL's objects as values that any thread may share, and needs no event
// loop.

namespace postern::pki {

// A CA that can sign. Safe to use from any thread.
class Authority {
 public:
  // New certificates are dated this far back, so that a slow clock accepts them.
  static constexpr auto kBackdating = 1h;

  // Self-signed, for ten years.
  static Authority create(const std::string& commonName);
  // For a machine whose clock may say anything: from 1970, and for ever.
  static Authority createTimeless(const std::string& commonName);
  // From STEM.crt, which may be a bundle with the signer first, and STEM.key.
  static Result<Authority> load(const std::string& stem);
  // From the texts of those files, and of STEM.bridge.pem, which may be empty.
  static Result<Authority> fromPem(const std::string& bundle, const std::string& key,
                                   const std::string& bridges);

  // The leaf, then the CAs that a peer needs to reach a root. It ends no later than the CA does.
  [[nodiscard]] Chain issue(const Subject& subject, Usage usage, const Key& key,
                            Duration lifetime) const;
  [[nodiscard]] Credential issueWithNewKey(const Subject& subject, Usage usage,
                                           Duration lifetime) const;

  // A server's, with the CA's own dates.
  [[nodiscard]] Credential issueForItsLife(const Subject& subject) const;
  // Another CA's certificate, signed by this one, so that whoever trusts this accepts that.
  [[nodiscard]] Certificate crossSign(const Certificate& other) const;
  // Whether it signed the certificate, that is due, and a new one would be any better.
  [[nodiscard]] bool shouldRenew(const Certificate& leaf) const;

  [[nodiscard]] const Credential& credential() const { return credential_; }
  [[nodiscard]] const Chain& bundle() const { return credential_.chain; }
  // The bundle as its file has it, byte for byte: a token's pin is a hash of this.
  [[nodiscard]] const std::string& bundlePem() const { return bundlePem_; }

  // Earlier CAs' cross-signatures. They are sent with each chain, but are not trusted.
  [[nodiscard]] const Chain& bridges() const { return bridges_; }

 private:
  Authority(Credential credential, std::string bundlePem, Chain bridges = {});
  static Authority createFor(const std::string& commonName, WallTime start, WallTime end);
  [[nodiscard]] Chain complete(const Certificate& leaf, Usage usage) const;
  static Result<Authority> of(Credential credential, std::string bundlePem,
                              const std::string& bridges);

  Credential credential_;
  std::string bundlePem_;
  Chain bridges_;
  Chain intermediates_;
};

}  // namespace postern::pki
