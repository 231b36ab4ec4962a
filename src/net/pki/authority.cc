#include "net/pki/authority.h"

#include <openssl/x509v3.h>

#include <algorithm>

#include <openssl/err.h>
#include "base/file.h"
#include "net/pki/openssl.h"

namespace postern::pki {
namespace {

void addAttribute(X509* certificate, int nid, const std::string& value) {
  // Naming the string type skips OpenSSL's limit of 64 bytes, which a node's name may pass.
  require(X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, V_ASN1_UTF8STRING,
                                     asOctets(value.data()), static_cast<int>(value.size()), -1,
                                     0) == 1);
}

// Built as structures, never as OpenSSL's configuration text, so that no name can add another.
void addAlternativeNames(X509* certificate, const Subject& subject) {
  const auto names = own(GENERAL_NAMES_new(), GENERAL_NAMES_free);
  const auto add = [&](int type, std::string_view value) {
    ASN1_STRING* text =
        ASN1_STRING_type_new(type == GEN_IPADD ? V_ASN1_OCTET_STRING : V_ASN1_IA5STRING);
    require(ASN1_STRING_set(text, value.data(), static_cast<int>(value.size())) == 1);
    GENERAL_NAME* name = GENERAL_NAME_new();
    GENERAL_NAME_set0_value(name, type, text);
    require(sk_GENERAL_NAME_push(names.get(), name) > 0);
  };
  for (const std::string& name : subject.dnsNames) add(GEN_DNS, name);
  for (const Ip& address : subject.addresses) add(GEN_IPADD, address.bytes());
  for (const std::string& uri : subject.uris) add(GEN_URI, uri);
  if (sk_GENERAL_NAME_num(names.get()) == 0) return;
  require(X509_add1_ext_i2d(certificate, NID_subject_alt_name, names.get(), 0, 0) == 1);
}

void addExtension(X509* certificate, X509* issuer, int nid, const char* value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const auto extension =
      own(X509V3_EXT_conf_nid(nullptr, &context, nid, value), X509_EXTENSION_free);
  require(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
}

void setRandomSerial(X509* certificate) {
  const auto serial = own(BN_new(), BN_free);
  require(BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1);
  require(BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(certificate)) != nullptr);
}

Certificate draft(const Subject& subject, const Key& key, WallTime notBefore, WallTime notAfter) {
  Certificate certificate(X509_new());
  X509* raw = certificate.get();
  require(X509_set_version(raw, X509_VERSION_3) == 1 && X509_set_pubkey(raw, key.get()) == 1);

  setRandomSerial(raw);
  require(ASN1_TIME_set(X509_getm_notBefore(raw), notBefore.time_since_epoch().count()) != nullptr);
  require(ASN1_TIME_set(X509_getm_notAfter(raw), notAfter.time_since_epoch().count()) != nullptr);

  for (const auto& group : subject.organizations) addAttribute(raw, NID_organizationName, group);
  addAttribute(raw, NID_commonName, subject.commonName);
  addAlternativeNames(raw, subject);
  return certificate;
}

void sign(X509* certificate, X509* issuer, const Key& issuerKey) {
  require(X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1);
  require(X509_sign(certificate, issuerKey.get(), nullptr) > 0);
}

}  // namespace

Authority::Authority(Credential credential, std::string bundlePem, Chain bridges)
    : credential_(std::move(credential)),
      bundlePem_(std::move(bundlePem)),
      bridges_(std::move(bridges)) {
  std::erase_if(bridges_, [](const Certificate& one) { return one.notAfter() < wallNow(); });
  for (const Certificate& certificate : bundle()) {
    if (!certificate.isSelfSigned()) intermediates_.push_back(certificate);
  }
  intermediates_.insert(intermediates_.end(), bridges_.begin(), bridges_.end());
}

Authority Authority::create(const std::string& commonName) {
  // Unlike a leaf it cannot be renewed, so a clock that runs fast must not date it in the future.
  constexpr WallTime kLongAgo = std::chrono::sys_days(std::chrono::year(2000) / 1 / 1);
  const WallTime now = wallNow();
  return createFor(commonName, std::min(kLongAgo, now - kBackdating), now + 3650 * 24h);
}

Authority Authority::createTimeless(const std::string& commonName) {
  return createFor(commonName, {}, std::chrono::sys_days(std::chrono::year(2200) / 1 / 1));
}

Authority Authority::createFor(const std::string& commonName, WallTime start, WallTime end) {
  const Key key = Key::generate();
  const Certificate root = draft({commonName}, key, start, end);
  X509* raw = root.get();
  addExtension(raw, raw, NID_basic_constraints, "critical,CA:TRUE");
  addExtension(raw, raw, NID_key_usage, "critical,digitalSignature,keyCertSign");
  addExtension(raw, raw, NID_subject_key_identifier, "hash");
  sign(raw, raw, key);
  return {{{root}, key}, root.pem()};
}

Result<Authority> Authority::load(const std::string& stem) {
  TRY_ASSIGN(Credential credential, Credential::load(stem));
  TRY_ASSIGN(std::string pem, readFile(stem + ".crt"));
  std::string bridges;
  if (pathExists(stem + ".bridge.pem")) {
    TRY_ASSIGN(bridges, readFile(stem + ".bridge.pem"));
  }
  auto authority = of(std::move(credential), std::move(pem), bridges);
  if (authority) return authority;
  return fail(Fault::Invalid, "{}.crt {}", stem, authority.error().message);
}

Result<Authority> Authority::fromPem(const std::string& bundle, const std::string& key,
                                     const std::string& bridges) {
  TRY_ASSIGN(Chain chain, parseChain(bundle));
  TRY_ASSIGN(Key signingKey, Key::fromPem(key));
  TRY_ASSIGN(Credential credential, Credential::of(std::move(chain), std::move(signingKey)));
  auto authority = of(std::move(credential), bundle, bridges);
  if (authority) return authority;
  return fail(Fault::Invalid, "it {}", authority.error().message);
}

// An error lacks its subject.
Result<Authority> Authority::of(Credential credential, std::string bundlePem,
                                const std::string& bridges) {
  const Certificate& signer = credential.chain.front();
  if (!signer.isAuthority()) {
    return fail(Fault::Invalid,
                "is not a CA's certificate: the first in it needs CA:TRUE, and keyCertSign among "
                "any key usages");
  }
  if (wallNow() < signer.notBefore() || wallNow() > signer.notAfter()) {
    return fail(Fault::Invalid, "is valid from {} to {}, and this machine's clock says {}",
                formatTime(signer.notBefore()), formatTime(signer.notAfter()),
                formatTime(wallNow()));
  }
  const Result<Chain> crossed = bridges.empty() ? Chain() : parseChain(bridges);
  if (!crossed) return fail(Fault::Invalid, "has a damaged .bridge.pem beside it");
  // The file is served to anyone who asks, so only certificates may be in it.
  if (bundlePem.contains("PRIVATE KEY")) bundlePem = toPem(credential.chain);
  return Authority(std::move(credential), std::move(bundlePem), *crossed);
}

Certificate Authority::crossSign(const Certificate& other) const {
  const Certificate copy(X509_dup(other.get()));
  X509* raw = copy.get();
  X509* issuer = bundle().front().get();
  setRandomSerial(raw);
  X509_EXTENSION_free(
      X509_delete_ext(raw, X509_get_ext_by_NID(raw, NID_authority_key_identifier, -1)));
  if (X509_get0_subject_key_id(issuer) != nullptr) {
    addExtension(raw, issuer, NID_authority_key_identifier, "keyid");
  }
  sign(raw, issuer, credential_.key);
  return parseChain(copy.pem()).value().front();  // OpenSSL may have cached the old extensions.
}

bool Authority::shouldRenew(const Certificate& leaf) const {
  return leaf.wantsRenewal() && leaf.isSignedBy(bundle().front()) &&
         (leaf.notAfter() < bundle().front().notAfter() || wallNow() < leaf.notBefore());
}

Chain Authority::issue(const Subject& subject, Usage usage, const Key& key,
                       Duration lifetime) const {
  const Certificate& signer = bundle().front();
  const WallTime now = wallNow();
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(lifetime);
  // A short-lived certificate is backdated less, or it would be born due for renewal.
  const WallTime start = now - std::min<std::chrono::seconds>(kBackdating, seconds / 10);
  return complete(draft(subject, key, start, std::min(now + seconds, signer.notAfter())), usage);
}

Credential Authority::issueForItsLife(const Subject& subject) const {
  const Certificate& signer = bundle().front();
  const Key key = Key::generate();
  return {complete(draft(subject, key, signer.notBefore(), signer.notAfter()), Usage::Server), key};
}

Chain Authority::complete(const Certificate& leaf, Usage usage) const {
  X509* raw = leaf.get();
  X509* issuer = bundle().front().get();
  addExtension(raw, issuer, NID_basic_constraints, "critical,CA:FALSE");
  addExtension(raw, issuer, NID_key_usage, "critical,digitalSignature");
  addExtension(raw, issuer, NID_ext_key_usage,
               usage == Usage::Server ? "serverAuth" : "clientAuth");
  if (X509_get0_subject_key_id(issuer) != nullptr) {
    addExtension(raw, issuer, NID_authority_key_identifier, "keyid");
  }
  sign(raw, issuer, credential_.key);

  Chain chain{leaf};
  chain.insert(chain.end(), intermediates_.begin(), intermediates_.end());
  return chain;
}

Credential Authority::issueWithNewKey(const Subject& subject, Usage usage,
                                      Duration lifetime) const {
  const Key key = Key::generate();
  return {issue(subject, usage, key, lifetime), key};
}

}  // namespace postern::pki
