#include "ha/peers/mesh.h"

#include <ranges>

#include "base/log.h"

namespace postern::peers {
namespace {

constexpr Duration kTimeForFirstLinks = 3s;

json::Object describeServer(const HostPort& address, std::string_view state,
                            const std::optional<Profile>& profile, size_t tunnels) {
  json::Object server{
      {"address", address.text()}, {"state", state}, {"reason", ""}, {"tunnels", tunnels}};
  if (profile) server["generation"] = profile->generation;
  return server;
}

}  // namespace

Mesh::Mesh(Network& network, routing::Switchboard& switchboard, kube::Api* api, Profile own,
           std::vector<std::string> hosts)
    : network_(network),
      switchboard_(switchboard),
      bulletin_(switchboard.directory(), std::move(own)) {
  if (api == nullptr) return;
  roster_.emplace(*api, Listing{this->own().address, std::move(hosts)},
                  [this] { changed_.notify(); });
  routing::Directory& directory = switchboard.directory();
  directory.relayed.agents.onChange = [&directory](const std::string& node) {
    directory.supersedeOlder(node);
  };
  directory.agents.onChange = [this, &directory](const std::string& node) {
    directory.supersedeOlder(node);
    bulletin_.noteTunnel(TunnelKind::Agent, node);
  };
  directory.ssh.onChange = std::bind_front(&Bulletin::noteTunnel, &bulletin_, TunnelKind::Ssh);
  directory.konnectivity.onChange =
      std::bind_front(&Bulletin::noteTunnel, &bulletin_, TunnelKind::Konnectivity);
}

void Mesh::useContext(const tls::Context& context) {
  context_ = context;
  for (auto& [address, link] : links_) link.useContext(context);
}

Task<> Mesh::start() {
  if (!roster_) co_return;
  background_.spawn(roster_->run());
  co_await roster_->untilListed();
  background_.spawn(followRoster());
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

Task<> Mesh::followRoster() {
  for (;; co_await changed_.wait()) matchRoster();
}

void Mesh::matchRoster() {
  std::set<HostPort> listed;
  std::set<std::string> hosts;
  for (const auto& [name, listing] : roster_.value().others()) {
    listed.insert(listing.address);
    hosts.insert(listing.hosts.begin(), listing.hosts.end());
    const auto [link, isNew] =
        links_.try_emplace(listing.address, network_, switchboard_.directory(), listing.address,
                           context_.value(), std::bind_front(&Mesh::onLink, this, listing.address));
    if (isNew) link->second.start();
  }
  switchboard_.table().setOtherServers(std::move(hosts));
  if (!listed.empty()) switchboard_.markShared();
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
  const Profile& other = link.profile().value();
  if (other.generation == own().generation && other.tokensMark != own().tokensMark) {
    log::warning(
        "server {} has other tokens than this one; `postern token rotate` gives all the same",
        address.text());
  }
}

void Mesh::editOwn(const std::function<void(Profile&)>& edit) {
  Profile next = own();
  edit(next);
  if (next == own()) return;
  bulletin_.setProfile(std::move(next));
  changed_.notify();
}

bool Mesh::isAnotherServing() const {
  return std::ranges::any_of(links_ | std::views::values, &Link::isServing);
}

bool Mesh::isAnotherStaying() const {
  return std::ranges::any_of(links_ | std::views::values, [](const Link& link) {
    return link.isUp() && !link.profile().value().isDraining;
  });
}

json::Object Mesh::list() const {
  const routing::Directory& directory = switchboard_.directory();
  const size_t held = directory.agents.connectedNodes() + directory.ssh.connectedNodes() +
                      directory.konnectivity.all().size();
  json::Array items;
  items.push_back(describeServer(own().address, "self", own(), held));
  for (const auto& [address, link] : links_) {
    const Profile heard = link.profile().value_or(Profile());
    const char* state = !link.isUp() ? "unreachable" : heard.isDraining ? "draining" : "linked";
    json::Object server = describeServer(address, state, link.profile(), link.tunnelCount());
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
  if (!roster_) co_return fail(Fault::NotFound, "there is no server at {}", address.text());
  CO_TRY(co_await roster_->remove(address));
  matchRoster();
  co_return {};
}

void Mesh::report(metrics::Report& report) const {
  constexpr metrics::Metric kPeers{"postern_peers", "The cluster's other servers."};
  const auto linked = std::ranges::count_if(links_ | std::views::values, &Link::isUp);
  report.gauge(kPeers, {{"state", "linked"}}, linked);
  report.gauge(kPeers, {{"state", "unreachable"}}, std::ssize(links_) - linked);
  report.counter({"postern_streams_moved_total", "Streams that moved to a newer tunnel."}, {},
                 switchboard_.streamsMoved());
  report.gauge({"postern_secrets_generation", "How often the shared secrets have changed."}, {},
               own().generation);
}

}  // namespace postern::peers
