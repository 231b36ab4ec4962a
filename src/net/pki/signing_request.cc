#include "net/pki/signing_request.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "net/pki/openssl.h"

namespace postern::pki {

Result<std::string> commonNameInRequest(std::string_view pem) {
  constexpr std::string_view kBegin = "-----BEGIN";
  const auto noPassword = [](char*, int, int, void*) { return -1; };
  const auto request =
      own(PEM_read_bio_X509_REQ(readerOf(pem).get(), nullptr, noPassword, nullptr), X509_REQ_free);
  ERR_clear_error();
  if (!request || pem.find(kBegin) != pem.rfind(kBegin)) {
    return fail(Fault::Invalid, "the request is not one PEM block with a certificate request");
  }
  const X509_NAME* subject = X509_REQ_get_subject_name(request.get());
  const int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (at < 0) return "";
  if (X509_NAME_get_index_by_NID(subject, NID_commonName, at) >= 0) {
    return fail(Fault::Invalid, "the certificate request has several common names");
  }
  uint8_t* text = nullptr;
  const int size =
      ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
  ERR_clear_error();
  if (size < 0) return fail(Fault::Invalid, "the certificate request's common name is not text");
  std::string name(asText(text, static_cast<size_t>(size)));
  OPENSSL_free(text);
  return name;
}

}  // namespace postern::pki
