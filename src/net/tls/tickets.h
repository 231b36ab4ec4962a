#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/time.h"

struct ssl_ctx_st;
struct ssl_session_st;
struct ssl_st;

// TLS 1.3's session tickets, for Context and Connection. A resumed handshake still exchanges keys,
// and carries no early data.
namespace postern::tls {

// The longest that TLS allows.
constexpr std::chrono::seconds kTicketLifetime = 7 * 24h;
// A connection gets a new ticket at this age, so that it has one however long it has lasted.
constexpr std::chrono::seconds kTicketRenewal = 3 * 24h;

// For a server. Its connections seal and open tickets with a key for each day, derived from a
// secret that must outlive them.
void enableTickets(ssl_ctx_st* context);
void useTicketSecret(ssl_st* ssl, std::string& secret);

// Takes the client's certificates out of a server's TLS 1.3 session. OpenSSL would keep them
// parsed, and parse them again for each ticket that it seals or opens. Says whether the session
// can now go in a ticket.
bool dropCertificates(ssl_st* ssl);

// Writes a ticket that will show `note` to the server that opens it.
[[nodiscard]] bool writeTicket(ssl_st* ssl, std::string_view note);
// From the ticket that resumed a server's connection. Only the first call has it.
std::string takeNoteOfTicket(ssl_st* ssl);

// A client's newest ticket, which its connections on any loop share.
class TicketSlot {
 public:
  // Before the handshake. The slot takes the tickets that the connection gets, and must outlive it.
  void attach(ssl_st* ssl);
  void clear() { put(nullptr); }

  // Lets the context's connections be attached.
  static void prepare(ssl_ctx_st* context);

 private:
  void put(ssl_session_st* session);

  std::mutex mutex_;
  std::shared_ptr<ssl_session_st> session_;
};

}  // namespace postern::tls
