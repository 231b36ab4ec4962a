#include "agent/uplink.h"

#include <utility>

namespace postern::agent {
namespace {

// A tunnel that lasted this long was sound, so the next attempt comes soon.
constexpr Duration kSoundTunnel = 10s;
// Where streams or another server may be waiting, a loss is given less weight.
constexpr Duration kSoundTunnelInHaste = 2s;

}  // namespace

Uplink::Uplink(Network& network, const Config& itsConfig, Servers& itsServers, EndpointAt reach)
    : config(itsConfig),
      servers(itsServers),
      endpointAt(std::move(reach)),
      redialer([&network](HostPort target) { return network.dial(std::move(target)); }),
      route([this] {
        redialer.forgetFailures();
        redialer.startOver({Fault::Unreachable, "the route to the server has changed"});
        changed.notify();
      }) {}

Duration Uplink::nextPause() {
  const bool isInHaste = servers.areSeveral() || streams.size() > 0;
  return redialer.nextPause(isInHaste ? kSoundTunnelInHaste : kSoundTunnel);
}

void Uplink::stop() {
  isStopping = true;
  redialer.startOver({Fault::Unavailable, "the agent is stopping"});
  changed.notify();
}

}  // namespace postern::agent
