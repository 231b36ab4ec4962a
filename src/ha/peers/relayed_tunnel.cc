#include "ha/peers/relayed_tunnel.h"

#include <functional>
#include <utility>

namespace postern::peers {

RelayedTunnel::RelayedTunnel(routing::SharedDirectory& directory, const HostPort& holder,
                             std::shared_ptr<Relay> relay, TunnelAnnouncement announcement)
    : directory_(directory), announcement_(std::move(announcement)) {
  handle_ = std::make_shared<tunnel::Tunnel>(std::bind_front(&Relay::dial, std::move(relay)),
                                             *announcement_.protocol, announcement_.from,
                                             announcement_.age);
  handle_->holder = std::make_unique<tunnel::Tunnel::Holder>(holder.text(), announcement_.nodeKey);
  handle_->instance = announcement_.instance;
  switch (announcement_.kind) {
    case TunnelKind::Agent:
      directory_.write()->relayed.agents.add(announcement_.key, handle_);
      break;
    case TunnelKind::Ssh:
      directory_.write()->relayed.ssh.add(announcement_.key, handle_);
      directory_.write()->table.setOverPeersSsh(announcement_.key, true);
      break;
    case TunnelKind::Konnectivity: addAsKonnectivityAgent(); break;
  }
}

void RelayedTunnel::addAsKonnectivityAgent() {
  auto agent = routing::KonnectivityAgent::from(
      {{"agentid", announcement_.key}, {"agentidentifiers", announcement_.identifiers}});
  if (!agent) return;
  agent->user = announcement_.user;
  agent->tunnel = handle_;
  agent->draining = announcement_.isDraining;
  directory_.write()->relayed.konnectivity.add(*std::move(agent));
}

RelayedTunnel::~RelayedTunnel() {
  const auto directory = directory_.write();
  routing::Directory::Relayed& relayed = directory->relayed;
  switch (announcement_.kind) {
    case TunnelKind::Agent: relayed.agents.remove(announcement_.key, *handle_, end_); break;
    case TunnelKind::Ssh:
      relayed.ssh.remove(announcement_.key, *handle_, end_);
      if (!relayed.ssh.tunnelsOf(announcement_.key).empty()) break;
      relayed.ssh.forget(announcement_.key);
      directory->table.setOverPeersSsh(announcement_.key, false);
      break;
    case TunnelKind::Konnectivity: relayed.konnectivity.remove(announcement_.key, *handle_); break;
  }
}

}  // namespace postern::peers
