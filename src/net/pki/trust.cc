#include "net/pki/trust.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <string>

#include "base/crypto.h"
#include "base/text.h"
#include "net/pki/openssl.h"

namespace postern::pki {
namespace {

constexpr std::string_view kNotSigned = "it is not signed by this cluster's CA";
static_assert(kNotSigned.ends_with(kUnknownSigner));

}  // namespace

Trust::Trust(const Chain& anchors) : store_(X509_STORE_new(), X509_STORE_free) {
  require(store_ != nullptr);
  X509_STORE_set_flags(get(), X509_V_FLAG_PARTIAL_CHAIN);
  std::string all;
  for (const Certificate& anchor : anchors) {
    all += anchor.der();
    // Parses its extensions now, and not in whichever loop first needs them.
    X509_check_purpose(anchor.get(), -1, 0);
    require(X509_STORE_add_cert(get(), anchor.get()) == 1);
  }
  digest_ = std::stoull(sha256(all).substr(0, 2 * sizeof digest_), nullptr, 16);
}

Trust Trust::ofSystem() {
  Trust trust({});
  X509_STORE_set_default_paths(trust.get());
  return trust;
}

Result<> Trust::verify(const Chain& chain, Usage usage) const {
  TRY(judge(chain, usage));
  return {};
}

bool Trust::upholds(const Verdict& verdict) const {
  const WallTime now = wallNow();
  return verdict.anchors == digest_ && verdict.from <= now && now < verdict.until;
}

Result<Verdict> Trust::judge(const Chain& chain, Usage usage) const {
  const auto issuers = own(sk_X509_new_null(), +[](STACK_OF(X509) * list) { sk_X509_free(list); });
  for (size_t i = 1; i < chain.size(); ++i) sk_X509_push(issuers.get(), chain[i].get());

  const auto context = own(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  require(X509_STORE_CTX_init(context.get(), get(), chain.front().get(), issuers.get()) == 1);
  if (usage != Usage::Any) {
    X509_STORE_CTX_set_purpose(
        context.get(), usage == Usage::Client ? X509_PURPOSE_SSL_CLIENT : X509_PURPOSE_SSL_SERVER);
  }
  const bool valid = X509_verify_cert(context.get()) == 1;
  ERR_clear_error();
  if (!valid) return fail(verifyFailure(X509_STORE_CTX_get_error(context.get()), chain.front()));

  Verdict verdict{digest_, WallTime::min(), WallTime::max()};
  const auto* path = X509_STORE_CTX_get0_chain(context.get());
  for (int i = 0; i < sk_X509_num(path); ++i) {
    X509_up_ref(sk_X509_value(path, i));
    const Certificate step(sk_X509_value(path, i));
    verdict.from = std::max(verdict.from, step.notBefore());
    verdict.until = std::min(verdict.until, step.notAfter());
  }
  return verdict;
}

Error verifyFailure(long code, const Certificate& leaf) {
  switch (code) {
    case X509_V_ERR_CERT_NOT_YET_VALID:
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return {Fault::Unavailable,
              fmt::format("it or its CA is {}: it runs from {} to {}, and the clock here says {}",
                          code == X509_V_ERR_CERT_HAS_EXPIRED ? "expired" : "not yet valid",
                          formatTime(leaf.notBefore()), formatTime(leaf.notAfter()),
                          formatTime(wallNow()))};
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return {.fault = Fault::Unauthenticated,
              .message = std::string(kNotSigned),
              .cause = Cause::UnknownSigner};
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH: {
      Subject subject = leaf.subject();
      for (const Ip& address : subject.addresses) subject.dnsNames.push_back(address.text());
      return {Fault::Unauthenticated,
              fmt::format("it is valid only for {} (a Postern server adds names with --tls-san)",
                          printable(joinWith(subject.dnsNames, ", "), 400))};
    }
    default: return {Fault::Unauthenticated, X509_verify_cert_error_string(code)};
  }
}

}  // namespace postern::pki
