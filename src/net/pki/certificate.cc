#include "net/pki/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <ctime>

#include "base/file.h"
#include "net/pki/openssl.h"

namespace postern::pki {
namespace {

std::string_view bytesOf(const ASN1_STRING* text) {
  return asText(ASN1_STRING_get0_data(text), static_cast<size_t>(ASN1_STRING_length(text)));
}

std::string shortKeyId(const ASN1_OCTET_STRING* identifier) {
  return identifier != nullptr ? sha256(bytesOf(identifier)).substr(0, 12) : "";
}

WallTime toWallTime(const ASN1_TIME* time) {
  std::tm fields{};
  if (ASN1_TIME_to_tm(time, &fields) != 1) return {};
  return WallTime(std::chrono::seconds(timegm(&fields)));
}

// For a text that has no PEM certificate.
std::string_view adviceOnForm(std::string_view text) {
  if (text.contains("BEGIN PKCS7")) return "; `openssl pkcs7 -print_certs -in FILE` converts it";
  if (text.contains("BEGIN TRUSTED CERTIFICATE")) return "; `openssl x509 -in FILE` converts it";
  return looksLikeDer(text) ? "; if it is DER, `openssl x509 -inform der -in FILE` converts it"
                            : "";
}

}  // namespace

Certificate::Certificate(X509* certificate) : certificate_(certificate, X509_free) {
  require(certificate != nullptr);
}

std::vector<std::string> Certificate::attribute(const char* oid) const {
  const auto type = own(OBJ_txt2obj(oid, 1), ASN1_OBJECT_free);
  const X509_NAME* name = X509_get_subject_name(get());
  std::vector<std::string> values;
  for (int at = -1; (at = X509_NAME_get_index_by_OBJ(name, type.get(), at)) >= 0;) {
    uint8_t* text = nullptr;
    const int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, at)));
    if (size >= 0) values.emplace_back(asText(text, static_cast<size_t>(size)));
    OPENSSL_free(text);
  }
  return values;
}

Subject Certificate::subject() const {
  Subject subject{.organizations = attribute("2.5.4.10")};
  // Of several common names Go takes the last, so Kubernetes does.
  if (const auto names = attribute("2.5.4.3"); !names.empty()) subject.commonName = names.back();

  const auto names = own(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(get(), NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const auto* value = static_cast<const ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type));
    if (type == GEN_DNS) subject.dnsNames.emplace_back(bytesOf(value));
    if (type == GEN_URI) subject.uris.emplace_back(bytesOf(value));
    if (type != GEN_IPADD) continue;
    if (const auto address = Ip::fromBytes(bytesOf(value))) subject.addresses.push_back(*address);
  }
  return subject;
}

WallTime Certificate::notBefore() const { return toWallTime(X509_get0_notBefore(get())); }
WallTime Certificate::notAfter() const { return toWallTime(X509_get0_notAfter(get())); }

bool Certificate::wantsRenewal() const {
  const WallTime now = wallNow();
  std::chrono::seconds life = notAfter() - notBefore();
  // Postern's CAs are dated from long before they were made.
  if (isAuthority()) life = std::min<std::chrono::seconds>(life, 3650 * 24h);
  return now < notBefore() || notAfter() - now < life / 3;
}

bool Certificate::isAuthority() const { return X509_check_ca(get()) != 0; }

bool Certificate::isSelfSigned() const {
  const bool signedItself = X509_self_signed(get(), 1) == 1;
  ERR_clear_error();
  return signedItself;
}

bool Certificate::belongsTo(const Key& key) const {
  const bool same = X509_check_private_key(get(), key.get()) == 1;
  ERR_clear_error();
  return same;
}

bool Certificate::isSignedBy(const Certificate& issuer) const {
  const bool signedIt = X509_verify(get(), X509_get0_pubkey(issuer.get())) == 1;
  ERR_clear_error();
  return signedIt;
}

std::string Certificate::keyId() const { return shortKeyId(X509_get0_subject_key_id(get())); }
std::string Certificate::issuerKeyId() const {
  // X509_get0_authority_key_id() would need algorithms, which PackedChain's leaf is without.
  const auto issuer = own(static_cast<AUTHORITY_KEYID*>(X509_get_ext_d2i(
                              get(), NID_authority_key_identifier, nullptr, nullptr)),
                          AUTHORITY_KEYID_free);
  return shortKeyId(issuer ? issuer->keyid : nullptr);
}

std::string Certificate::keyFingerprint() const {
  return sha256(derOf(X509_get_X509_PUBKEY(get()), i2d_X509_PUBKEY));
}

std::string Certificate::pem() const {
  return written([&](BIO* out) { return PEM_write_bio_X509(out, get()); });
}

std::string Certificate::der() const { return derOf(get(), i2d_X509); }

Result<Chain> parseChain(std::string_view pem) {
  const auto reader = readerOf(pem);
  Chain chain;
  ERR_clear_error();
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, nullptr, nullptr)) {
    chain.emplace_back(next);
  }
  const bool reachedEnd = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!reachedEnd) return fail(Fault::Invalid, "it holds a damaged PEM certificate");
  if (!chain.empty()) return chain;
  return fail(Fault::Invalid, "it holds no PEM certificate{}", adviceOnForm(pem));
}

Result<Chain> loadChain(const std::string& path) {
  TRY_ASSIGN(const std::string pem, readFile(path));
  auto chain = parseChain(pem);
  if (!chain) return chain.error().within("{}", path);
  return chain;
}

std::string toPem(const Chain& chain) {
  std::string pem;
  for (const Certificate& certificate : chain) pem += certificate.pem();
  return pem;
}

Result<Credential> Credential::of(Chain chain, Key key) {
  const auto owner =
      std::ranges::find_if(chain, [&](const Certificate& one) { return one.belongsTo(key); });
  if (owner == chain.end()) return fail(Fault::Invalid, "the key is not the certificate's");
  if (owner != chain.begin()) {
    return fail(Fault::Invalid, "the key belongs to certificate {} of {}; put that one first",
                owner - chain.begin() + 1, chain.size());
  }
  return Credential{std::move(chain), std::move(key)};
}

Result<Credential> Credential::load(const std::string& stem) {
  TRY_ASSIGN(Chain chain, loadChain(stem + ".crt"));
  TRY_ASSIGN(Key key, Key::load(stem + ".key"));
  auto credential = of(std::move(chain), std::move(key));
  if (!credential) return credential.error().within("{0}.crt and {0}.key", stem);
  return credential;
}

Result<> Credential::save(const std::string& stem) const {
  TRY(writeFile(stem + ".key", key.privatePem()));
  return writeFile(stem + ".crt", toPem(chain));
}

}  // namespace postern::pki
