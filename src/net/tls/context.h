#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "net/pki/certificate.h"
#include "net/pki/trust.h"

struct ssl_ctx_st;

namespace postern::tls {

class TicketSlot;

// One side's settings, for any number of connections on any loop. Cheap to copy.
class Context {
 public:
  // Takes the first of `protocols` that the client offers by ALPN. Asks for a client certificate
  // and checks only that the client holds its key: whoever trusts it must verify the chain, and
  // can then give a reason, which a failed handshake cannot.
  static Result<Context> forServer(const pki::Credential& credential,
                                   const std::vector<std::string>& protocols);
  // Has a server's clients who ask for a name in the other's certificate served by the other.
  // Call it before any connection uses this context. Earlier calls take precedence.
  void deferTo(const Context& other);
  // Lets a server issue tickets, and resume those of any server that has the same secret. Whoever
  // has that can pass for such a server, or for any client. Call it before any connection, too.
  void useTickets(std::string secret);

  // With no `trust`, the server is not verified.
  static Result<Context> forClient(const std::optional<pki::Trust>& trust,
                                   const std::optional<pki::Credential>& credential = {});
  // A client's, whose connections offer the newest ticket that any of them got. Whoever can open it
  // is not verified, under any name, so the servers must all be equally trusted.
  [[nodiscard]] Context resuming() const;

  [[nodiscard]] ssl_ctx_st* get() const { return context_.get(); }

 private:
  friend class Connection;

  Context();
  Result<> present(const pki::Credential& credential) const;

  std::shared_ptr<ssl_ctx_st> context_;
  std::shared_ptr<std::string> protocols_;
  std::shared_ptr<std::vector<Context>> deferred_;
  std::shared_ptr<std::string> ticketSecret_;
  std::shared_ptr<TicketSlot> ticket_;
  bool resumes_ = false;
};

}  // namespace postern::tls
