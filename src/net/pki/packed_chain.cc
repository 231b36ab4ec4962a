#include "net/pki/packed_chain.h"

#include <openssl/crypto.h>
#include <openssl/provider.h>
#include <openssl/x509.h>

#include <cstdint>

#include "base/bytes.h"
#include "base/crypto.h"
#include "net/pki/openssl.h"

namespace postern::pki {
namespace {

// Consumes one certificate, whose key is decoded with the library's algorithms.
Result<Certificate> takeCertificate(std::string_view& der, OSSL_LIB_CTX* library) {
  X509* parsed = X509_new_ex(library, nullptr);
  require(parsed != nullptr);
  const uint8_t* cursor = asOctets(der.data());
  if (d2i_X509(&parsed, &cursor, static_cast<long>(der.size())) == nullptr) {
    X509_free(parsed);
    return fail(Fault::Invalid, "a certificate is damaged: {}", opensslReason());
  }
  der.remove_prefix(static_cast<size_t>(cursor - asOctets(der.data())));
  return Certificate(parsed);
}

}  // namespace

PackedChain::PackedChain(const Chain& chain) {
  for (const Certificate& certificate : chain) der_ += certificate.der();
  der_.shrink_to_fit();
}

Result<Chain> PackedChain::unpack() const {
  Chain chain;
  for (std::string_view rest = der_; chain.empty() || !rest.empty();) {
    TRY_ASSIGN(Certificate next, takeCertificate(rest, nullptr));
    chain.push_back(std::move(next));
  }
  return chain;
}

Result<Certificate> PackedChain::leafWithoutKey() const {
  static OSSL_LIB_CTX* const kNoAlgorithms = [] {
    OSSL_LIB_CTX* library = OSSL_LIB_CTX_new();
    require(library != nullptr && OSSL_PROVIDER_load(library, "null") != nullptr);
    return library;
  }();
  std::string_view rest = der_;
  return takeCertificate(rest, kNoAlgorithms);
}

}  // namespace postern::pki
