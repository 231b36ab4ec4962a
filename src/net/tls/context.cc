#include "net/tls/context.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <utility>

#include "net/pki/openssl.h"
#include "net/tls/tickets.h"

namespace postern::tls {
namespace {

// In bytes. Anyone may send one, and parsed it can be twenty times as large.
constexpr long kLongestClientChain = long{16} * 1024;

int selectProtocol(SSL* /*ssl*/, const uint8_t** chosen, uint8_t* chosenSize,
                   const uint8_t* offered, unsigned offeredSize, void* argument) {
  const auto& ours = *static_cast<const std::string*>(argument);
  const int outcome =
      SSL_select_next_proto(const_cast<uint8_t**>(chosen), chosenSize, asOctets(ours.data()),
                            static_cast<unsigned>(ours.size()), offered, offeredSize);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

int selectByName(SSL* ssl, int* /*alert*/, void* argument) {
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  if (name == nullptr) return SSL_TLSEXT_ERR_OK;
  for (const Context& other : *static_cast<const std::vector<Context>*>(argument)) {
    if (X509_check_host(SSL_CTX_get0_certificate(other.get()), name, 0,
                        X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, nullptr) == 1) {
      SSL_set_SSL_CTX(ssl, other.get());
      break;
    }
  }
  return SSL_TLSEXT_ERR_OK;
}

}  // namespace

Context::Context() : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* context = get();
  pki::require(context != nullptr);
  // Set here, not left to the system's configuration, which may prefer much dearer ones.
  pki::require(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1);
  pki::require(SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384:P-521") == 1);
  pki::require(SSL_CTX_set_ciphersuites(context,
                                        "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                        "TLS_CHACHA20_POLY1305_SHA256") == 1);
  pki::require(SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
}

Result<> Context::present(const pki::Credential& credential) const {
  bool accepted = SSL_CTX_use_certificate(get(), credential.chain.front().get()) == 1 &&
                  SSL_CTX_use_PrivateKey(get(), credential.key.get()) == 1;
  for (size_t i = 1; accepted && i < credential.chain.size(); ++i) {
    accepted = SSL_CTX_add1_chain_cert(get(), credential.chain[i].get()) == 1;
  }
  if (accepted) return {};
  return fail(Fault::Invalid, "TLS cannot use the certificate: {}", opensslReason());
}

Result<Context> Context::forServer(const pki::Credential& credential,
                                   const std::vector<std::string>& protocols) {
  Context context;
  TRY(context.present(credential));
  context.protocols_ = std::make_shared<std::string>();
  for (const std::string& name : protocols) {
    *context.protocols_ += static_cast<char>(name.size()) + name;
  }
  SSL_CTX_set_alpn_select_cb(context.get(), selectProtocol, context.protocols_.get());
  SSL_CTX_set_max_cert_list(context.get(), kLongestClientChain);
  // The same for all, so that a session outlasts deferTo().
  pki::require(SSL_CTX_set_session_id_context(context.get(), asOctets("1"), 1) == 1);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_cert_verify_callback(
      context.get(), [](X509_STORE_CTX*, void*) { return 1; }, nullptr);
  return context;
}

void Context::deferTo(const Context& other) {
  if (!deferred_) deferred_ = std::make_shared<std::vector<Context>>();
  deferred_->push_back(other);
  SSL_CTX_set_tlsext_servername_callback(get(), selectByName);
  SSL_CTX_set_tlsext_servername_arg(get(), deferred_.get());
}

void Context::useTickets(std::string secret) {
  ticketSecret_ = std::make_shared<std::string>(std::move(secret));
  enableTickets(get());
}

Context Context::resuming() const {
  Context copy = *this;
  copy.resumes_ = true;
  return copy;
}

Result<Context> Context::forClient(const std::optional<pki::Trust>& trust,
                                   const std::optional<pki::Credential>& credential) {
  Context context;
  if (credential) TRY(context.present(*credential));
  context.ticket_ = std::make_shared<TicketSlot>();
  TicketSlot::prepare(context.get());
  if (trust) {
    SSL_CTX_set1_cert_store(context.get(), trust->get());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  }
  return context;
}

}  // namespace postern::tls
