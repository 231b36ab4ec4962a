#include "net/tls/client_hello.h"

#include <openssl/bio.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstdint>

#include "base/bytes.h"
#include "net/pki/openssl.h"

namespace postern::tls {
namespace {

// Stops the handshake, so OpenSSL does no more than parse.
int noteOfferedProtocols(SSL* session, int* /*alert*/, void* /*argument*/) {
  auto& offered = *static_cast<std::vector<std::string>*>(SSL_get_ex_data(session, 0));
  const uint8_t* data = nullptr;
  size_t size = 0;
  SSL_client_hello_get0_ext(session, TLSEXT_TYPE_application_layer_protocol_negotiation, &data,
                            &size);
  // After the list's own length, each name follows its length.
  for (size_t at = 2; at < size && data[at] < size - at; at += size_t{1} + data[at])
    offered.emplace_back(asText(data + at + 1, data[at]));
  return SSL_CLIENT_HELLO_RETRY;
}

// It is never freed, since other threads may use it while the process exits.
SSL_CTX* helloReadingContext() {
  static SSL_CTX* const kContext = [] {
    SSL_CTX* context = SSL_CTX_new(TLS_server_method());
    pki::require(context != nullptr);
    SSL_CTX_set_client_hello_cb(context, noteOfferedProtocols, nullptr);
    return context;
  }();
  return kContext;
}

}  // namespace

Result<std::optional<std::vector<std::string>>> protocolsOfferedIn(std::string_view firstBytes) {
  std::vector<std::string> offered;
  const auto session = pki::own(SSL_new(helloReadingContext()), SSL_free);
  pki::require(session != nullptr && SSL_set_ex_data(session.get(), 0, &offered) == 1);
  auto input = pki::readerOf(firstBytes);
  BIO_set_mem_eof_return(input.get(), -1);  // More may come.
  SSL_set_bio(session.get(), input.release(), BIO_new(BIO_s_null()));
  ERR_clear_error();
  const int outcome = SSL_get_error(session.get(), SSL_accept(session.get()));
  ERR_clear_error();
  if (outcome == SSL_ERROR_WANT_CLIENT_HELLO_CB) return offered;
  if (outcome == SSL_ERROR_WANT_READ) return std::nullopt;
  return fail(Fault::Invalid, "it is not a TLS ClientHello");
}

}  // namespace postern::tls
