#include "routing/registration.h"

#include "async/cross_loop.h"
#include "routing/duplicate_agents.h"

namespace postern::routing {

Registration::Registration(SharedDirectory& directory, std::string node, tunnel::Dialer& dialer,
                           const auth::Peer& peer)
    : directory_(directory),
      node_(std::move(node)),
      tunnel_(std::make_shared<tunnel::Tunnel>(dialer, peer.address)) {
  tunnel_->balancer = peer.balancer;
}

Registration::~Registration() {
  tunnel_->detach();
  directory_.change([node = std::move(node_), tunnel = std::move(tunnel_),
                     why = end_.empty() ? "the server closed it" : end_](Directory& directory) {
    directory.agents.remove(node, *tunnel, why);
  });
}

void Registration::noteStall(bool isStalled) {
  directory_.change([node = node_, tunnel = tunnel_, isStalled](Directory& directory) {
    directory.agents.noteStall(node, *tunnel, isStalled);
  });
}

void Registration::tell(TunnelEvent event) {
  event.tunnel = tunnel_.get();
  directory_.change([node = node_, held = tunnel_, told = std::move(event)](Directory& directory) {
    directory.agents.onEvent(node, told);
  });
}

Task<> Registration::publish() {
  auto add = [&directory = directory_, node = node_, tunnel = tunnel_] {
    directory.write()->agents.add(node, tunnel);
    return true;
  };
  co_await callOn(directory_.loop(), std::move(add));
  checking_.spawn(checkOlderAgent(directory_, node_, tunnel_));
}

}  // namespace postern::routing
