#include "server/server_advertiser.h"

#include <utility>
#include <vector>

#include "base/log.h"
#include "gateway/cluster_objects.h"
#include "tunnel/native/server_end.h"

namespace postern::server {
namespace {

constexpr Duration kBetweenLooks = 50ms;
constexpr Duration kBetweenHealthLooks = 250ms;
// After an outage of all, the first server to recover must not draw every agent.
constexpr Duration kTimeToRecover = 5s;

// Only a server's own word counts, since many may write the Leases that list them.
join::Servers serversIn(const peers::Mesh& mesh) {
  std::set<HostPort> all;
  std::set<HostPort> serving;
  const auto add = [&](const peers::ServerState& serverState, bool isServing) {
    all.insert(serverState.advertised.value_or(serverState.address));
    if (isServing && serverState.advertised) serving.insert(*serverState.advertised);
  };
  // An unready server is better than none.
  add(mesh.own(), !mesh.own().isDraining && (mesh.own().isReady || !mesh.isAnotherServing()));
  for (const auto& [address, link] : mesh.links()) {
    if (const auto& serverState = link.serverState()) add(*serverState, link.isServing());
  }
  if (all.size() == 1) all.clear();
  return {{all.begin(), all.end()}, {serving.begin(), serving.end()}};
}

}  // namespace

ServerAdvertiser::ServerAdvertiser(peers::Mesh& mesh, const routing::Directory& directory,
                                   const std::string& program)
    : mesh_(mesh), directory_(directory) {
  const routing::Policy& policy = directory.table.policy();
  hello_ = {policy.mode, policy.hasKubernetes, tunnel::egressLabel(program), policy.podRanges};
  hello_.hasPodNetwork = policy.hasPodNetwork;
  hello_.hasChannels = policy.hasKubernetes;
}

void ServerAdvertiser::useAuthorities(const pki::Chain& serverAuthorities,
                                      const pki::Chain& clientAuthorities) {
  hello_.authorities = tunnel::native::digestOf(serverAuthorities, clientAuthorities);
  update();
}

void ServerAdvertiser::leave() {
  mesh_.editOwn([](peers::ServerState& own) { own.isDraining = true; });
  update();
}

Task<> ServerAdvertiser::followMesh() {
  for (;; co_await mesh_.changed().wait()) update();
}

Task<> ServerAdvertiser::followHealth(std::function<bool()> isReady,
                                      std::function<void(bool)> shed) {
  for (auto lastNoWorse = Clock::now();; co_await sleepFor(kBetweenHealthLooks)) {
    mesh_.editOwn([&](peers::ServerState& own) { own.isReady = isReady(); });
    if (mesh_.own().isReady || !mesh_.isAnotherServing()) lastNoWorse = Clock::now();
    const bool sheds = Clock::now() - lastNoWorse > kTimeToRecover;
    if (mesh_.own().isDraining || std::exchange(isShedding_, sheds) == sheds) continue;
    if (sheds)
      log::warning("this server is not ready, so it sends its agents and clients to one that is");
    shed(sheds);
    update();
  }
}

void ServerAdvertiser::update() {
  if (join::Servers now = serversIn(mesh_); now != servers_) {
    servers_ = std::move(now);
    published_.set(servers_);
    serversChanged_.notify();
  }
  hello_.servers = servers_.all;
  hello_.runs = {mesh_.own().run()};
  for (const auto& [address, link] : mesh_.links()) {
    if (link.serverState()) hello_.runs.push_back(link.serverState()->run());
  }
  hello_.isDraining = (mesh_.own().isDraining || isShedding_) && mesh_.isAnotherServing();
  const auto hello = std::make_shared<const std::string>(hello_.encode());
  if (*hello == greeting()->hello) return;
  const char* refusal =
      isShedding_ ? "the server is not ready, and another is" : "the server is shutting down";
  greeting_.set({*hello, hello_.isDraining ? refusal : ""});
  greetingAll_.cancelAll();
  greetingAll_.spawn(directory_.agents.walk(
      [hello](const std::string& /*node*/, tunnel::Tunnel& one) { one.greet(hello); }));
}

Task<> ServerAdvertiser::untilTunnelsReplaced() const {
  const auto isNeeded = [this](const std::string& node) {
    const auto best = directory_.agentOf(node).value_or(nullptr);
    return hello_.isDraining && best && !best->holder &&
           &best->protocol() == &tunnel::native::kProtocol;
  };
  // One that was replaced may be needed again by the time that the last is.
  for (bool hasWaited = true; std::exchange(hasWaited, false);) {
    std::vector<std::string> needed;
    co_await directory_.agents.walk([&](const std::string& node, const tunnel::Tunnel& /*one*/) {
      if (isNeeded(node)) needed.push_back(node);
    });
    for (const std::string& node : needed) {
      for (; isNeeded(node); hasWaited = true) co_await sleepFor(kBetweenLooks);
    }
  }
}

Task<> ServerAdvertiser::keepServiceEndpoints(kube::Api& api) {
  update();
  return gateway::keepServiceEndpoints(api, servers_.serving, serversChanged_);
}

}  // namespace postern::server
