#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/rate_limit.h"
#include "base/time.h"
#include "net/pki/certificate.h"
#include "net/stream.h"
#include "net/tls/context.h"

struct bio_st;
struct ssl_st;

// net/tls/ runs TLS over any Stream, so that it works alike on a socket, through a proxy and inside
// a tunnel. A server takes any client certificate in the handshake and leaves it to auth/ to
// verify, which can then tell the client why it is refused.

namespace postern::tls {

// TLS over any stream. An end of input with no close_notify is an error, not an end.
// Neither handshake has a time limit of its own.
class Connection final : public Stream {
 public:
  static Task<Result<std::unique_ptr<Connection>>> accept(std::unique_ptr<Stream> transport,
                                                          Context context);
  // Verifies the server as `serverName`, a name or an address, and offers the ALPN protocols
  // that `protocols` lists with commas.
  static Task<Result<std::unique_ptr<Connection>>> connect(std::unique_ptr<Stream> transport,
                                                           Context context, std::string serverName,
                                                           std::string protocols);

  Connection(std::unique_ptr<Stream> transport, Context context);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  Task<Result<Bytes>> read() override;
  Task<Result<>> write(Bytes bytes) override;
  Task<Result<>> closeWrite() override;
  Task<Error> untilUnwritable() override { return transport_->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return transport_->hasUndelivered(); }
  [[nodiscard]] bool isStalled() const override { return transport_->isStalled(); }
  [[nodiscard]] uint64_t ipBytes() const override { return transport_->ipBytes(); }
  void probeWhenSilent(bool probes) override { transport_->probeWhenSilent(probes); }
  void wakeReadsAt(size_t bytes) override { transport_->wakeReadsAt(bytes); }
  void noteHeld(size_t bytes) override {
    if (heldObserver_) heldObserver_(bytes);
  }
  void observeHeld(std::function<void(size_t)> observer) { heldObserver_ = std::move(observer); }

  // What ALPN chose, or nothing.
  [[nodiscard]] std::string_view protocol() const;
  // Leaf first. A client's chain has not been verified, and may be empty. A client that resumed
  // sent none.
  [[nodiscard]] pki::Chain peerChain() const;
  // For a server that will not ask for the chain again.
  void forgetPeerChain();

  [[nodiscard]] bool isResumed() const;
  // What the server that issued the ticket put in it. Only the first call has it.
  std::string takeTicketNote();
  // Keeps the client supplied with a ticket, if the context uses them. Each goes with a write, and
  // holds what `note` gives. Forgets the chain.
  void issueTickets(std::function<std::string()> note);

 private:
  static int supplyCiphertext(bio_st* bio, char* into, size_t room, size_t* count);
  static int collectCiphertext(bio_st* bio, const char* data, size_t size, size_t* count);
  static void limitKeyUpdates(const ssl_st* ssl, int event, int /*outcome*/);

  Task<Result<>> handshake();
  Result<> renewTicket();
  void receive(Result<Bytes> ciphertext);
  Bytes decrypt();
  Result<> encrypt(std::string_view plain);

  std::unique_ptr<Stream> transport_;
  Context context_;
  ssl_st* ssl_;
  Bytes incoming_;
  Bytes outgoing_;
  Result<> readState_;
  std::function<void(size_t)> heldObserver_;
  std::function<std::string()> ticketNote_;
  WallTime ticketDue_;
  RateLimit keyUpdates_{64, 16};
  bool peerClosed_ = false;
};

}  // namespace postern::tls
