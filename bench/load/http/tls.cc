#include "tls.h"

#include <openssl/err.h>

#include <array>
#include <stdexcept>

namespace postern::load {
namespace {

void requireTls(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  throw std::runtime_error(std::string("TLS: ") + (reason ? reason : "the peer closed"));
}

}  // namespace

Tls::Tls(const std::string& ca, const std::string& certificate) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  requireTls(context && SSL_CTX_load_verify_file(context.get(), ca.c_str()) == 1);
  ssl_.reset(SSL_new(context.get()));
  requireTls(ssl_ != nullptr);

  SSL* ssl = ssl_.get();
  constexpr std::array<unsigned char, 3> kProtocols{2, 'h', '2'};
  requireTls(SSL_set_min_proto_version(ssl, TLS1_3_VERSION) == 1 &&
             SSL_set_ciphersuites(ssl, "TLS_AES_128_GCM_SHA256") == 1 &&
             SSL_set1_groups_list(ssl, "X25519") == 1 &&
             SSL_set_alpn_protos(ssl, kProtocols.data(), kProtocols.size()) == 0);
  if (!certificate.empty()) {
    requireTls(SSL_use_certificate_chain_file(ssl, certificate.c_str()) == 1 &&
               SSL_use_PrivateKey_file(ssl, certificate.c_str(), SSL_FILETYPE_PEM) == 1);
  }
  SSL_set_verify(ssl, SSL_VERIFY_PEER, nullptr);
  SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_connect_state(ssl);
}

bool Tls::shakeHands() {
  const int result = SSL_do_handshake(ssl_.get());
  requireProgress(result);
  return result == 1;
}

void Tls::encrypt(std::string_view plain) {
  if (plain.empty()) return;
  requireTls(SSL_write(ssl_.get(), plain.data(), static_cast<int>(plain.size())) > 0);
}

std::string Tls::takeOutput() {
  BIO* output = SSL_get_wbio(ssl_.get());
  std::string records(BIO_ctrl_pending(output), '\0');
  BIO_read(output, records.data(), static_cast<int>(records.size()));
  return records;
}

void Tls::addInput(std::string_view records) {
  requireTls(BIO_write(SSL_get_rbio(ssl_.get()), records.data(), static_cast<int>(records.size())) >
             0);
}

std::string Tls::decrypt() {
  std::string plain;
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  int count = 0;
  while ((count = SSL_read(ssl_.get(), record.data(), record.size())) > 0) {
    plain.append(record.data(), static_cast<size_t>(count));
  }
  requireProgress(count);
  return plain;
}

void Tls::requireProgress(int result) const {
  requireTls(result > 0 || SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ);
}

}  // namespace postern::load
