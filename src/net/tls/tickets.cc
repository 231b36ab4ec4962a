#include "net/tls/tickets.h"

#include <fmt/format.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/bytes.h"
#include "base/crypto.h"
#include "base/text.h"
#include "net/pki/openssl.h"

namespace postern::tls {
namespace {

constexpr size_t kKeyNameSize = 16;
constexpr size_t kTicketKeySize = 32;

// Where a server's connection has its secret, and a client's its slot.
int ticketIndex() {
  static const int kIndex = SSL_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return kIndex;
}

// A key's name is its day. Returns 1 to go on, and 0 for a full handshake.
int useTicketKey(SSL* ssl, uint8_t* name, uint8_t* iv, EVP_CIPHER_CTX* cipher, EVP_MAC_CTX* mac,
                 int isSealing) {
  using std::chrono::days;
  static EVP_CIPHER* const kCipher = EVP_CIPHER_fetch(nullptr, "AES-256-CBC", nullptr);
  const auto* secret = static_cast<const std::string*>(SSL_get_ex_data(ssl, ticketIndex()));
  if (secret == nullptr || SSL_version(ssl) < TLS1_3_VERSION) return 0;
  const days today = std::chrono::floor<days>(wallNow()).time_since_epoch();
  if (isSealing == 1) {
    std::ranges::copy(fmt::format("{:0{}}", today.count(), kKeyNameSize), name);
    if (RAND_bytes(iv, EVP_CIPHER_get_iv_length(kCipher)) != 1) return -1;
  }
  const std::string_view dayText = asText(name, kKeyNameSize);
  const days age = today - days(parseNumber<uint32_t>(dayText).value_or(0));
  // Another server's clock may have passed midnight.
  if (age < days(-1) || age > kTicketLifetime) return 0;

  std::string keys = hmacBytes("SHA512", *secret, dayText);
  std::string digest = "SHA256";
  const std::array settings{
      OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
      OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, &keys[kTicketKeySize], kTicketKeySize),
      OSSL_PARAM_construct_end()};
  const bool isReady =
      EVP_CipherInit_ex2(cipher, kCipher, asOctets(keys.data()), iv, isSealing, nullptr) == 1 &&
      EVP_MAC_CTX_set_params(mac, settings.data()) == 1;
  return isReady ? 1 : -1;
}

}  // namespace

void enableTickets(SSL_CTX* context) {
  SSL_CTX_clear_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_tlsext_ticket_key_evp_cb(context, useTicketKey);
  // TLS 1.2 resumes with no key exchange.
  SSL_CTX_set_not_resumable_session_callback(
      context, [](SSL* ssl, int) { return SSL_version(ssl) < TLS1_3_VERSION ? 1 : 0; });
}

void useTicketSecret(SSL* ssl, std::string& secret) {
  pki::require(SSL_set_ex_data(ssl, ticketIndex(), &secret) == 1);
}

bool dropCertificates(SSL* ssl) {
  SSL_SESSION* session = SSL_get_session(ssl);
  // A bare session could not say that the client wants short records.
  if (SSL_version(ssl) < TLS1_3_VERSION || SSL_SESSION_get_max_fragment_length(session) != 0)
    return false;
  if (SSL_SESSION_get0_peer(session) == nullptr) return true;
  auto* issuers = SSL_get_peer_cert_chain(ssl);
  while (sk_X509_num(issuers) > 0) X509_free(sk_X509_pop(issuers));

  // No call unsets a session's peer, but one decodes another session in its place.
  const auto bare = pki::own(SSL_SESSION_new(), SSL_SESSION_free);
  unsigned size = 0;
  const uint8_t* idContext = SSL_SESSION_get0_id_context(session, &size);
  pki::require(bare != nullptr && SSL_SESSION_set1_id_context(bare.get(), idContext, size) == 1);
  SSL_SESSION_set_protocol_version(bare.get(), TLS1_3_VERSION);
  SSL_SESSION_set_cipher(bare.get(), SSL_SESSION_get0_cipher(session));
  const std::string der = pki::derOf(bare.get(), i2d_SSL_SESSION);
  const uint8_t* cursor = asOctets(der.data());
  pki::require(d2i_SSL_SESSION(&session, &cursor, static_cast<long>(der.size())) != nullptr);
  return true;
}

bool writeTicket(SSL* ssl, std::string_view note) {
  SSL_SESSION_set_timeout(SSL_get_session(ssl), kTicketLifetime.count());
  const bool isWritten =
      SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), note.data(), note.size()) == 1 &&
      SSL_new_session_ticket(ssl) == 1 && SSL_do_handshake(ssl) == 1;
  SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), nullptr, 0);
  return isWritten;
}

std::string takeNoteOfTicket(SSL* ssl) {
  void* data = nullptr;
  size_t size = 0;
  SSL_SESSION_get0_ticket_appdata(SSL_get_session(ssl), &data, &size);
  std::string note(asText(static_cast<const uint8_t*>(data), size));
  SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), nullptr, 0);
  return note;
}

void TicketSlot::prepare(SSL_CTX* context) {
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context, [](SSL* ssl, SSL_SESSION* session) {
    auto* slot = static_cast<TicketSlot*>(SSL_get_ex_data(ssl, ticketIndex()));
    if (slot != nullptr && SSL_version(ssl) == TLS1_3_VERSION) slot->put(SSL_SESSION_dup(session));
    return 0;
  });
}

// Each has a copy, since OpenSSL spoils a session that has been used, or whose connection was cut.
void TicketSlot::attach(SSL* ssl) {
  pki::require(SSL_set_ex_data(ssl, ticketIndex(), this) == 1);
  const std::scoped_lock lock(mutex_);
  if (!session_) return;
  SSL_set_session(ssl, pki::own(SSL_SESSION_dup(session_.get()), SSL_SESSION_free).get());
}

void TicketSlot::put(SSL_SESSION* session) {
  const std::scoped_lock lock(mutex_);
  session_.reset(session, SSL_SESSION_free);
}

}  // namespace postern::tls
