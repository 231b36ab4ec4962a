#pragma once

#include <memory>

#include "admin/routes.h"
#include "auth/router.h"
#include "gateway/gateway.h"
#include "join/key_ring.h"
#include "server/startup.h"
#include "tunnel/native/server_end.h"

namespace postern::server {

// One loop's share of the server: it takes connections from their first byte to their last.
class Front {
 public:
  Front(const Startup& startup, const std::string& program, Network& network,
        const admin::Subjects& control);

  Task<> servePort(Descriptor accepted);
  Task<> serveEgressSocket(Descriptor accepted);

  join::KeyRing& keys() { return keys_; }

 private:
  std::vector<auth::Route> allRoutes(const std::string& program);
  Task<Result<>> vouch(const auth::ClientCertificate& certificate);

  // Null if it fails.
  Task<std::unique_ptr<tls::Connection>> shakeHands(Descriptor accepted, auth::Peer& peer);
  Task<> serveRequests(std::unique_ptr<tls::Connection> connection, const auth::Peer& peer);
  Task<> serveTunnel(std::unique_ptr<tls::Connection> connection, const auth::Peer& peer);
  Task<> holdTunnel(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                    std::optional<tunnel::Registration>& registration);
  Task<Result<std::string>> admitTunnel(const auth::Peer& peer);
  Task<Error> untilCutOff(const auth::Peer& peer, bool admitted);

  const Startup& startup_;
  admin::Subjects control_;
  tunnel::native::Hello hello_;
  join::KeyRing keys_;
  gateway::Gateway gateway_;
  auth::Authenticator authenticator_;
  auth::Router router_;
};

}  // namespace postern::server
