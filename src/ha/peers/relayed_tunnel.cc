#include "ha/peers/relayed_tunnel.h"

#include "auth/router.h"
#include "kube/status.h"
#include "tunnel/native/protocol.h"

namespace postern::peers {
namespace {

// The holder failed, and not the target, so another holder may do.
Error notRelayed(const Error& error) {
  return error.as(Fault::Unavailable).with(Side::Proxy).with(Retry::Safe);
}

Task<tunnel::DialResult> relayThrough(std::shared_ptr<http::Client> holder, HostPort target,
                                      tunnel::StreamTag tag) {
  http::Headers headers{{auth::kRelayHeader, "1"}};
  tunnel::native::addTag(headers, tag);
  const std::string authority = target.text();
  auto response = co_await holder->attempt({"CONNECT", authority, {}, headers}, nullptr,
                                           http::Client::Connection::Shared);
  if (!response) {
    const Error& error = response.error();
    co_return fail(error.retry == Retry::Safe ? notRelayed(error) : error.as(Fault::Broken));
  }
  if (response->switched) co_return std::move(response->switched);
  const auto body = co_await http::readBody(response->body, http::kSmallMessage);
  const Error refusal = kube::errorIn(*response, body.value_or(""));
  // A holder answers 503 for a tunnel that it has lost, and 401 is about this server's credentials.
  const bool isHoldersOwn =
      refusal.fault == Fault::Unavailable || refusal.fault == Fault::Unauthenticated;
  co_return fail(isHoldersOwn ? notRelayed(refusal) : refusal);
}

}  // namespace

RelayedTunnel::RelayedTunnel(routing::SharedDirectory& directory,
                             std::shared_ptr<http::Client> holder, TunnelAnnouncement announcement)
    : directory_(directory), holder_(std::move(holder)), announcement_(std::move(announcement)) {
  handle_ = std::make_shared<tunnel::Tunnel>(*this, announcement_.from, announcement_.age);
  handle_->holder = std::make_unique<tunnel::Tunnel::Holder>(
      holder_->endpoint().url.authority.text(), announcement_.nodeKey);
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
  handle_->detach();
  // Its streams may go on, and must then follow whatever stands for it next.
  handle_->supersede();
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

Task<tunnel::DialResult> RelayedTunnel::dialTagged(HostPort target, tunnel::StreamTag tag) {
  return relayThrough(holder_, std::move(target), std::move(tag));
}

}  // namespace postern::peers
