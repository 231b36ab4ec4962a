#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "auth/client_trust.h"
#include "base/descriptor.h"
#include "gateway/settings.h"
#include "gateway/shared_pools.h"
#include "net/http/message.h"
#include "net/http/server_options.h"
#include "net/read_pacer.h"
#include "net/tls/connection.h"

namespace postern::gateway {

// One loop's share of the TLS port: it counts connections, shakes hands, and keeps those with no
// certificate in a pre-auth limiter until one of their requests is authenticated. So too those past
// their credential's share.
class TlsListener {
 public:
  // Serves a connection to its end. `protocol` is what ALPN chose, and lives with the connection.
  using Serve = std::function<Task<>(std::unique_ptr<Stream> connection, std::string_view protocol,
                                     const auth::Peer& peer)>;

  // Whether a certificate that a trusted CA signed still counts.
  using Vouch = std::function<bool(const auth::ClientCertificate&)>;

  // The pools and the trust must outlive it.
  TlsListener(const Settings& settings, SharedPools& pools, const auth::ClientTrust& trust,
              Vouch vouch, Serve serve);

  // Clients that speak it get session tickets. Others would pay for the bytes, and never use them.
  void issueTicketsFor(std::string_view protocol) { resumableProtocol_ = protocol; }

  // `serving` must last until the task has started.
  Task<> receive(Descriptor accepted, const tls::Context& serving);
  // The same for a connection that need not be a socket.
  Task<> receive(std::unique_ptr<Stream> accepted, HostPort from, const tls::Context& serving);
  // For a Serve: speaks the version of HTTP that ALPN chose, and says why the connection ended. The
  // handler must outlive the task.
  Task<Error> serveHttp(std::unique_ptr<Stream> connection, std::string_view protocol,
                        const http::Handler& handler, http::ServerOptions options);
  // Aborts all requests, and waits a moment for their connections to close.
  Task<> close();

 private:
  bool makeRoom();
  [[nodiscard]] bool isKnown(const auth::Peer& peer) const;
  // Null if it fails. The peer stays unauthenticated unless a certificate says who it
  // is.
  Task<std::unique_ptr<tls::Connection>> shakeHands(std::unique_ptr<Stream> socket,
                                                    const tls::Context& serving, auth::Peer& peer);
  void identify(tls::Connection& connection, auth::Peer& peer);
  // Reads a balancer's header first, if there is one.
  Task<Result<std::unique_ptr<tls::Connection>>> acceptTls(std::unique_ptr<Stream> socket,
                                                           const tls::Context& serving,
                                                           auth::Peer& peer);
  void noteRefusedHeader(const HostPort& from, const Error& why);
  Task<> untilDisplaced(const auth::Peer& peer);
  // Apart from receive(), so that the frame that every idle tunnel keeps is small.
  Task<> serve(std::unique_ptr<tls::Connection> connection, const auth::Peer& peer);

  size_t mostConnections_;
  std::vector<Cidr> proxyProtocolFrom_;
  SharedPools& pools_;
  const auth::ClientTrust& trust_;
  Vouch vouch_;
  Serve serve_;
  std::optional<std::string> resumableProtocol_;
  ReadPacer pacer_;
  Latch closing_;
  WaitGroup served_;
};

}  // namespace postern::gateway
