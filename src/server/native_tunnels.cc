#include "server/native_tunnels.h"

#include <utility>

#include "auth/holder.h"
#include "base/log.h"
#include "routing/duplicate_agents.h"

namespace postern::server {

Task<> NativeTunnels::serve(std::unique_ptr<Stream> connection, const auth::Peer& peer) {
  tunnel::native::ServerEnd end(std::move(connection));
  std::optional<routing::Registration> registration;
  TaskSet holding;
  holding.spawn(hold(end, peer, registration));
  const Error why = co_await end.run();
  if (!registration) co_return;
  registration->noteEnd(why.message);
  log::info("node {} disconnected: {}", peer.certificate()->kubeletOf(), why.message);
}

// Apart from registering, so that the frame that every idle tunnel keeps is small.
Task<> NativeTunnels::hold(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                           std::optional<routing::Registration>& registration) {
  co_await enter(end, peer, registration);
  if (!registration) co_return;
  TaskSet channels;
  if (control_.dispatcher.policy().hasKubernetes) channels.spawn(keepChannels(end, peer));
  end.hangUp((co_await judge_.untilCutOff(peer, /*wasAccepted=*/true)).message);
}

// An agent closes them when it doubts its link, and may then come to trust that again.
Task<> NativeTunnels::keepChannels(tunnel::native::ServerEnd& end, const auth::Peer& peer) {
  for (Backoff backoff(500ms, 5s);; co_await sleepFor(backoff.next())) {
    const auto first = co_await end.openChannel(tunnel::native::kChannelPath);
    if (!first && first.error().fault == Fault::NotFound) co_return;
    if (!first) continue;
    const auto opened = Clock::now();
    api_cache::NodeChannels channels(gateway_, peer);
    const auto mode = api_cache::modeNamed(first->head.get(api_cache::kModeHeader))
                          .value_or(api_cache::Mode::Disk);
    if (mode == api_cache::Mode::Off) {
      co_await channels.serveCompressed(*first->stream, mode);
    } else if (const auto second = co_await end.openChannel(tunnel::native::kPrivateChannelPath)) {
      co_await race(channels.serveCompressed(*first->stream, mode),
                    channels.servePrivate(*second->stream));
    }
    if (Clock::now() - opened > 10s) backoff.reset();
  }
}

Task<> NativeTunnels::enter(tunnel::native::ServerEnd& end, const auth::Peer& peer,
                            std::optional<routing::Registration>& registration) {
  const auto node = co_await vet(end, peer);
  if (!node) {
    log::warning("refused a tunnel from {}: {}", peer.address.text(), node.error().message);
    end.hangUp(node.error().message);
    co_return;
  }
  auth::claimConnection(peer, auth::holderOf(peer));
  co_await control_.nodes.claims.noteTunnel(judge_.keys().find(*node));
  registration.emplace(control_.dispatcher.sharedDirectory(), *node, end, peer);
  co_await registration->publish();
  log::info("node {} connected from {}", *node, peer.address.text());
  end.watchForStalls([&registration, name = *node](bool isStalled) {
    log::info("node {}: {}", name,
              isStalled ? tunnel::native::kStalledLink : "its link answers again");
    registration->noteStall(isStalled);
  });
  end.watchAgent(std::bind_front(&routing::Registration::noteVersion, &*registration),
                 std::bind_front(&routing::Registration::noteClock, &*registration));
  end.greet(advertiser_.greeting()->hello);
  if (packets_ == nullptr) co_return;
  end.openPacketStream(
      std::bind_front(&podnet::Forwarder::serveNode, packets_, *node, registration->tunnel()));
}

Task<Result<std::string>> NativeTunnels::vet(tunnel::native::ServerEnd& end,
                                             const auth::Peer& peer) {
  if (const auto greeting = advertiser_.greeting(); !greeting->refusal.empty()) {
    co_return fail(Fault::Unavailable, "{}", greeting->refusal);
  }
  CO_TRY(co_await authenticator_.checkCertificate(peer));
  const std::string node(peer.certificate()->kubeletOf());
  if (node.empty()) co_return fail(Fault::Forbidden, "a tunnel takes a kubelet's certificate");
  const store::SharedRecord record = judge_.keys().find(node);
  if (!record || record->state != store::NodeState::Admitted) {
    co_return fail(Fault::Forbidden, "node {} has not joined", node);
  }
  CO_TRY(co_await end.untilIntroduced());
  CO_TRY(co_await routing::vetNewAgent(control_.dispatcher.sharedDirectory(), node, peer.address,
                                       end.instance()));
  co_return node;
}

}  // namespace postern::server
