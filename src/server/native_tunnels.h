#pragma once

#include <memory>
#include <optional>
#include <string>

#include "api_cache/server/node_channels.h"
#include "auth/authenticator.h"
#include "podnet/server/forwarder.h"
#include "routing/registration.h"
#include "server/admin/routes.h"
#include "server/certificate_judge.h"
#include "server/server_advertiser.h"
#include "tunnel/native/server_end.h"

namespace postern::server {

// Takes the tunnels that Postern's own agents open to one worker. The tunnels of other programs'
// agents begin as requests, in agent_routes.h.
class NativeTunnels {
 public:
  // The arguments must outlive it. `packets` is null with no pod network.
  NativeTunnels(admin::AdminContext control, const ServerAdvertiser& advertiser,
                const auth::Authenticator& authenticator, CertificateJudge& judge,
                podnet::Forwarder* packets, api_cache::NodeChannels::Gateway gateway)
      : control_(control),
        advertiser_(advertiser),
        authenticator_(authenticator),
        judge_(judge),
        packets_(packets),
        gateway_(std::move(gateway)) {}

  // Ends with the tunnel.
  Task<> serve(std::unique_ptr<Stream> connection, const auth::Peer& peer);

 private:
  Task<> hold(tunnel::native::ServerEnd& end, const auth::Peer& peer,
              std::optional<routing::Registration>& registration);
  Task<> enter(tunnel::native::ServerEnd& end, const auth::Peer& peer,
               std::optional<routing::Registration>& registration);
  Task<> keepChannels(tunnel::native::ServerEnd& end, const auth::Peer& peer);
  Task<Result<std::string>> vet(tunnel::native::ServerEnd& end, const auth::Peer& peer);

  admin::AdminContext control_;
  const ServerAdvertiser& advertiser_;
  const auth::Authenticator& authenticator_;
  CertificateJudge& judge_;
  podnet::Forwarder* packets_;
  api_cache::NodeChannels::Gateway gateway_;
};

}  // namespace postern::server
