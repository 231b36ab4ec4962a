#include "net/tls/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "async/loop.h"
#include "base/text.h"
#include "net/pki/openssl.h"
#include "net/tls/tickets.h"

namespace postern::tls {
namespace {

constexpr size_t kRecordSize = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr size_t kRecordOverhead = 32;
// What reading alone may leave to be sent with the next write: alerts and key updates.
constexpr size_t kMostUnsentReplies = size_t{16} * 1024;

}  // namespace

Connection::Connection(std::unique_ptr<Stream> transport, Context context)
    : transport_(std::move(transport)),
      context_(std::move(context)),
      ssl_(SSL_new(context_.get())) {
  // OpenSSL reads and writes our buffers, so one system call carries many records.
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "postern");
    BIO_meth_set_read_ex(method, supplyCiphertext);
    BIO_meth_set_write_ex(method, collectCiphertext);
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return method;
  }();
  BIO* bio = BIO_new(kMethod);
  pki::require(ssl_ != nullptr && bio != nullptr);
  BIO_set_data(bio, this);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl_, bio, bio);
  SSL_set_mode(ssl_, SSL_MODE_RELEASE_BUFFERS);
  if (context_.ticketSecret_) useTicketSecret(ssl_, *context_.ticketSecret_);
  if (context_.resumes_) context_.ticket_->attach(ssl_);
}

Connection::~Connection() { SSL_free(ssl_); }

int Connection::supplyCiphertext(BIO* bio, char* into, size_t room, size_t* count) {
  Bytes& incoming = static_cast<Connection*>(BIO_get_data(bio))->incoming_;
  BIO_clear_retry_flags(bio);
  *count = std::min(room, incoming.size());
  if (*count == 0) {
    BIO_set_retry_read(bio);
    return 0;
  }
  std::memcpy(into, incoming.view().data(), *count);
  incoming.consume(*count);
  if (incoming.empty()) incoming = {};
  return 1;
}

int Connection::collectCiphertext(BIO* bio, const char* data, size_t size, size_t* count) {
  static_cast<Connection*>(BIO_get_data(bio))->outgoing_.append({data, size});
  *count = size;
  return 1;
}

// Each costs a key derivation and yields nothing to read, so no layer above could slow a flood.
void Connection::limitKeyUpdates(const SSL* ssl, int event, int /*outcome*/) {
  auto& self = *static_cast<Connection*>(BIO_get_data(SSL_get_rbio(ssl)));
  if ((event & SSL_CB_LOOP) == 0 || self.keyUpdates_.allows(Clock::now())) return;
  self.readState_ = fail(Fault::Broken, "TLS: the peer floods us with control messages");
  self.incoming_ = {};
}

Task<Result<std::unique_ptr<Connection>>> Connection::accept(std::unique_ptr<Stream> transport,
                                                             Context context) {
  auto connection = std::make_unique<Connection>(std::move(transport), std::move(context));
  SSL_set_accept_state(connection->ssl_);
  CO_TRY(co_await connection->handshake());
  SSL_set_info_callback(connection->ssl_, limitKeyUpdates);
  co_return connection;
}

Task<Result<std::unique_ptr<Connection>>> Connection::connect(std::unique_ptr<Stream> transport,
                                                              Context context,
                                                              std::string serverName,
                                                              std::string protocols) {
  auto connection = std::make_unique<Connection>(std::move(transport), std::move(context));
  SSL* ssl = connection->ssl_;
  SSL_set_connect_state(ssl);
  // As in Go, only the alternative names count.
  SSL_set_hostflags(ssl,
                    X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const bool named =
      Ip::parse(serverName)
          ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), serverName.c_str()) == 1
          : SSL_set1_host(ssl, serverName.c_str()) == 1 &&
                SSL_set_tlsext_host_name(ssl, serverName.c_str()) == 1;
  if (!named) co_return fail(Fault::Invalid, "bad TLS server name: {}", opensslReason());
  std::string offer;
  for (const std::string_view protocol : splitAt(protocols, ',')) {
    offer.append(1, static_cast<char>(protocol.size())).append(protocol);
  }
  pki::require(
      SSL_set_alpn_protos(ssl, asOctets(offer.data()), static_cast<unsigned>(offer.size())) == 0);

  // OpenSSL forgets a certificate that it refused, and the error should describe it.
  std::optional<Error> refusal;
  SSL_set_app_data(ssl, &refusal);
  const auto explain = [](int valid, X509_STORE_CTX* check) {
    if (valid == 1) return 1;
    auto* owner =
        static_cast<SSL*>(X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()));
    const pki::Certificate leaf(X509_dup(X509_STORE_CTX_get0_cert(check)));
    *static_cast<std::optional<Error>*>(SSL_get_app_data(owner)) =
        pki::verifyFailure(X509_STORE_CTX_get_error(check), leaf);
    return 0;
  };
  SSL_set_verify(ssl, SSL_get_verify_mode(ssl), explain);

  const auto shaken = co_await connection->handshake();
  SSL_set_verify(ssl, SSL_get_verify_mode(ssl), [](int, X509_STORE_CTX*) { return 0; });
  if (shaken) co_return connection;
  // With nothing to verify against, a refusal is not what ended the handshake.
  if (!refusal || SSL_get_verify_mode(ssl) == SSL_VERIFY_NONE) co_return fail(shaken.error());
  co_return refusal->within("the certificate of {} is refused", serverName);
}

Task<Result<>> Connection::handshake() {
  for (;;) {
    ERR_clear_error();
    const int need = SSL_get_error(ssl_, SSL_do_handshake(ssl_));
    const bool failed = need != SSL_ERROR_NONE && need != SSL_ERROR_WANT_READ;
    const std::string reason = failed ? opensslReason() : "";
    // A ticket that was declined is of no more use, and one may be why the handshake failed.
    if (context_.resumes_ && (failed || (need == SSL_ERROR_NONE && !isResumed())))
      context_.ticket_->clear();
    // Sent after a failure too: it is then the alert that tells the peer why.
    auto step = co_await transport_->write(std::move(outgoing_));
    if (failed) {
      std::ignore = co_await transport_->closeWrite();
      co_return fail(Fault::Broken, "TLS handshake: {}", reason);
    }
    if (step && need == SSL_ERROR_NONE) co_return {};
    if (step) receive(co_await transport_->read());
    if (!step || !readState_) co_return (step ? readState_ : step).error().within("TLS handshake");
    if (SSL_is_server(ssl_) == 1) co_await Loop::current().rationed();
  }
}

void Connection::receive(Result<Bytes> ciphertext) {
  if (!ciphertext) {
    readState_ = fail(std::move(ciphertext).error());
  } else if (ciphertext->empty()) {
    readState_ = fail(Fault::Broken, "connection closed by peer");
  } else {
    incoming_ = *std::move(ciphertext);
  }
}

Task<Result<Bytes>> Connection::read() {
  for (;;) {
    if (!readState_) co_return fail(readState_.error());
    if (peerClosed_) co_return Bytes();
    if (incoming_.empty() && SSL_pending(ssl_) == 0) receive(co_await transport_->read());
    if (Bytes plain = decrypt(); !plain.empty()) co_return plain;
  }
}

Bytes Connection::decrypt() {
  Bytes plain = Bytes::withCapacity(Bytes::kBatch);
  const size_t unsentBefore = outgoing_.size();
  if (ERR_peek_error() != 0) ERR_clear_error();  // Clearing is dear, even of nothing.
  while (!plain.room().empty() && (!incoming_.empty() || SSL_pending(ssl_) > 0)) {
    size_t count = 0;
    if (SSL_read_ex(ssl_, plain.room().data(), plain.room().size(), &count) == 1) {
      plain.commit(count);
      continue;
    }
    const int need = SSL_get_error(ssl_, 0);
    peerClosed_ = need == SSL_ERROR_ZERO_RETURN;
    if (!peerClosed_ && need != SSL_ERROR_WANT_READ) {
      readState_ = fail(Fault::Broken, "TLS: {}", opensslReason());
    }
    break;
  }
  if (outgoing_.size() > std::max(unsentBefore, kMostUnsentReplies)) {
    readState_ = fail(Fault::Broken, "TLS: the peer floods us with control messages");
  }
  plain.shrink();
  return plain;
}

Result<> Connection::encrypt(std::string_view plain) {
  if (ticketNote_ && wallNow() >= ticketDue_) TRY(renewTicket());
  if (outgoing_.empty()) {
    outgoing_ =
        Bytes::withCapacity(plain.size() + (plain.size() / kRecordSize + 1) * kRecordOverhead);
  }
  size_t count = 0;
  if (plain.empty() || SSL_write_ex(ssl_, plain.data(), plain.size(), &count) == 1) return {};
  return fail(Fault::Broken, "TLS: {}", opensslReason());
}

Task<Result<>> Connection::write(Bytes bytes) {
  CO_TRY(encrypt(bytes.view()));
  bytes = {};
  co_return co_await transport_->write(std::move(outgoing_));
}

Task<Result<>> Connection::closeWrite() {
  SSL_shutdown(ssl_);
  ERR_clear_error();
  CO_TRY(co_await transport_->write(std::move(outgoing_)));
  // The peer has its end of input now, and may be gone before this reaches it.
  std::ignore = co_await transport_->closeWrite();
  co_return {};
}

std::string_view Connection::protocol() const {
  const uint8_t* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_, &name, &size);
  return asText(name, size);
}

pki::Chain Connection::peerChain() const {
  pki::Chain chain;
  X509* leaf = SSL_get1_peer_certificate(ssl_);
  if (leaf == nullptr) return chain;
  chain.emplace_back(leaf);
  // On a client, this list starts with the leaf. On a server, it does not.
  const auto* rest = SSL_get_peer_cert_chain(ssl_);
  for (int i = SSL_is_server(ssl_) == 1 ? 0 : 1; i < sk_X509_num(rest); ++i) {
    X509_up_ref(sk_X509_value(rest, i));
    chain.emplace_back(sk_X509_value(rest, i));
  }
  return chain;
}

void Connection::forgetPeerChain() { std::ignore = dropCertificates(ssl_); }

bool Connection::isResumed() const { return SSL_session_reused(ssl_) == 1; }

std::string Connection::takeTicketNote() { return takeNoteOfTicket(ssl_); }

void Connection::issueTickets(std::function<std::string()> note) {
  if (!dropCertificates(ssl_) || !context_.ticketSecret_) return;
  ticketNote_ = std::move(note);
  // A ticket is as large as a certificate, so the one that a client has is used again.
  if (!isResumed()) return;
  const WallTime issued{std::chrono::seconds(SSL_SESSION_get_time(SSL_get_session(ssl_)))};
  ticketDue_ = issued + kTicketRenewal;
}

Result<> Connection::renewTicket() {
  ticketDue_ = wallNow() + kTicketRenewal;
  if (writeTicket(ssl_, ticketNote_())) return {};
  return fail(Fault::Broken, "TLS: {}", opensslReason());
}

}  // namespace postern::tls
