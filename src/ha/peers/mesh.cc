#include "ha/peers/mesh.h"

#include <ranges>

#include "base/log.h"

namespace postern::peers {
namespace {

constexpr Duration kTimeForFirstLinks = 3s;

json::Object describeServer(const HostPort& address, std::string_view state,
                            const std::optional<ServerState>& serverState, size_t tunnels) {
  json::Object server{
      {"address", address.text()}, {"state", state}, {"reason", ""}, {"tunnels", tunnels}};
  if (serverState) server["generation"] = serverState->generation;
  return server;
}

}  // namespace

Mesh::Mesh(Network& network, routing::DialDispatcher& dispatcher, kube::Api* api, ServerState own,
           std::vector<std::string> hosts)
    : network_(network),
      dispatcher_(dispatcher),
      announcer_(dispatcher.directory(), std::move(own)) {
  dispatcher.resumer().useRun(this->own().run());
  if (api == nullptr) return;
  peerLeases_.emplace(*api, PeerEntry{this->own().address, std::move(hosts)},
                      [this] { changed_.notify(); });
  const auto writing = dispatcher.sharedDirectory().write();
  routing::Directory& directory = *writing;
  directory.agents.onChange = [this, before = directory.agents.onChange](const std::string& node) {
    before(node);
    announcer_.noteTunnel(TunnelKind::Agent, node);
  };
  directory.ssh.onChange =
      std::bind_front(&TunnelAnnouncer::noteTunnel, &announcer_, TunnelKind::Ssh);
  directory.konnectivity.onChange =
      std::bind_front(&TunnelAnnouncer::noteTunnel, &announcer_, TunnelKind::Konnectivity);
}

void Mesh::useContext(const tls::Context& context) {
  context_ = context;
  for (auto& [address, link] : links_) link.useContext(context);
}

Task<> Mesh::start() {
  if (!peerLeases_) co_return;
  background_.spawnEssential("keeps the servers' Leases", peerLeases_->run());
  co_await peerLeases_->untilListed();
  background_.spawnEssential("links to the other servers", followPeerLeases());
  const auto until = Clock::now() + kTimeForFirstLinks;
  while (Clock::now() < until &&
         !std::ranges::all_of(links_ | std::views::values, &Link::hasBeenTried)) {
    co_await untilNotified(changed_, until - Clock::now());
  }
}

void Mesh::stop() {
  background_.cancelAll();
  links_.clear();
}

Task<> Mesh::followPeerLeases() {
  for (;; co_await changed_.wait()) matchPeerLeases();
}

void Mesh::matchPeerLeases() {
  std::set<HostPort> listed;
  std::set<std::string> hosts;
  for (const auto& [name, entry] : peerLeases_.value().others()) {
    listed.insert(entry.address);
    hosts.insert(entry.hosts.begin(), entry.hosts.end());
    const auto [link, isNew] =
        links_.try_emplace(entry.address, network_, dispatcher_.sharedDirectory(), entry.address,
                           context_.value(), std::bind_front(&Mesh::onLink, this, entry.address));
    if (isNew) link->second.start();
  }
  dispatcher_.sharedDirectory().write()->table.setOtherServers(std::move(hosts));
  // A server that answers is one, whoever has deleted its Lease.
  const auto isGone = [&](const auto& entry) {
    return !listed.contains(entry.first) && !entry.second.isUp();
  };
  if (std::erase_if(links_, isGone) > 0) changed_.notify();
}

void Mesh::onLink(const HostPort& address) {
  changed_.notify();
  const Link& link = links_.at(address);
  if (!link.isUp()) return;
  const ServerState& other = link.serverState().value();
  if (other.generation == own().generation && other.tokensDigest != own().tokensDigest) {
    log::warning(
        "server {} has other tokens than this one; `postern token rotate` gives all the same",
        address.text());
  }
}

void Mesh::editOwn(const std::function<void(ServerState&)>& edit) {
  ServerState next = own();
  edit(next);
  if (next == own()) return;
  announcer_.setServerState(std::move(next));
  changed_.notify();
}

bool Mesh::isAnotherServing() const {
  return std::ranges::any_of(links_ | std::views::values, &Link::isServing);
}

bool Mesh::isAnotherStaying() const {
  return std::ranges::any_of(links_ | std::views::values, [](const Link& link) {
    return link.isUp() && !link.serverState().value().isDraining;
  });
}

json::Object Mesh::list() const {
  const routing::Directory& directory = dispatcher_.directory();
  const size_t held = directory.agents.connectedNodes() + directory.ssh.connectedNodes() +
                      directory.konnectivity.all().size();
  json::Array items;
  items.push_back(describeServer(own().address, "self", own(), held));
  for (const auto& [address, link] : links_) {
    const ServerState heard = link.serverState().value_or(ServerState());
    const char* state = !link.isUp() ? "unreachable" : heard.isDraining ? "draining" : "linked";
    json::Object server = describeServer(address, state, link.serverState(), link.tunnelCount());
    server["reason"] = link.isUp() && !heard.isReady ? "it is not ready" : link.trouble();
    items.push_back(std::move(server));
  }
  return {{"items", std::move(items)}};
}

Task<Result<>> Mesh::remove(HostPort address) {
  const auto link = links_.find(address);
  if (address == own().address || (link != links_.end() && link->second.isUp())) {
    co_return fail(Fault::Conflict, "server {} is running; stop it first", address.text());
  }
  if (!peerLeases_) co_return fail(Fault::NotFound, "there is no server at {}", address.text());
  CO_TRY(co_await peerLeases_->remove(address));
  matchPeerLeases();
  co_return {};
}

void Mesh::report(metrics::Report& report) const {
  constexpr metrics::Metric kPeers{"postern_peers", "The cluster's other servers."};
  const auto linked = std::ranges::count_if(links_ | std::views::values, &Link::isUp);
  report.gauge(kPeers, {{"state", "linked"}}, linked);
  report.gauge(kPeers, {{"state", "unreachable"}}, std::ssize(links_) - linked);
  report.gauge({"postern_secrets_generation", "How often the shared secrets have changed."}, {},
               own().generation);
}

}  // namespace postern::peers
