#include "routing/directory.h"

#include <algorithm>

#include "tunnel/native/server_end.h"
#include "tunnel/remotedialer/server_end.h"

namespace postern::routing {
namespace {

// A stock agent's watches may lag the server's, and start no sooner than its tunnel.
constexpr Duration kTimeForAgentToHear = 1s;
constexpr Duration kTimeForAgentToList = 3s;
// An agent that restarts, or whose server has gone, is usually back by then.
constexpr Duration kTimeForAgentToReturn = 2s;
constexpr Duration kBetweenPlans = 25ms;

Plan refused(std::string reason) { return {{Route::Action::Refuse, {}, {}, std::move(reason)}}; }

Plan throughStockAgent(const RoutingTable& table, Plan plan) {
  const auto seenAt = table.vetStockDial(plan.route);
  if (!seenAt) return refused(fmt::format("{}: {}", plan.carrier, seenAt.error().message));
  if (*seenAt) {
    plan.notBefore =
        std::max(**seenAt + kTimeForAgentToHear, (*plan.tunnel)->opened() + kTimeForAgentToList);
  }
  // Old agents do not allow ::1, even in an IPv6 cluster.
  if (plan.route.address.host == tunnel::kLoopback) plan.route.address.host = "127.0.0.1";
  return plan;
}

// The plan, unless another node's SSH connection can carry it.
Plan orThroughAnySsh(const Directory& directory, Plan plan, Reach reach, Turn turn) {
  const RoutingTable& table = directory.table;
  if (!plan.route.isInClusterNetwork || table.policy().mode < tunnel::EgressMode::Pod) return plan;
  const auto qualifies = [&](const std::string& name) { return !table.isRevoked(name); };
  auto [node, tunnel] = directory.ssh.nextHealthy(qualifies, turn);
  if (!tunnel && reach == Reach::AnyServer)
    std::tie(node, tunnel) = directory.relayed.ssh.nextHealthy(qualifies, turn);
  if (!tunnel) return plan;
  const std::string reason = fmt::format("{}; node {} carries it by SSH", plan.route.reason, node);
  return {{Route::Action::Tunnel, node, plan.route.address, reason}, "node " + node, tunnel};
}

// No agent has rules of its own there, so the server has them.
Plan throughOwnSsh(const Directory& directory, Plan plan, Reach reach, Turn turn) {
  plan.tunnel = directory.ssh.find(plan.route.node);
  if (auto held = directory.relayed.ssh.find(plan.route.node);
      held && !plan.tunnel && reach == Reach::AnyServer) {
    plan.tunnel = std::move(held);
    return plan;
  }
  const HostPort& address = plan.route.address;
  if (address.host != tunnel::kLoopback) {
    return plan.tunnel ? plan : orThroughAnySsh(directory, std::move(plan), reach, turn);
  }
  const kube::Node node = directory.table.nodeOf(plan.route.node);
  if (!node.isKubeletPort(address.port) &&
      std::ranges::count(directory.table.policy().sshPorts, address.port) == 0) {
    return refused(fmt::format("{} is reached by SSH, and --ssh-allow does not list port {}",
                               plan.carrier, address.port));
  }
  // A kubelet may be bound to the node's address alone.
  const std::vector<Ip>& own = node.internalAddresses;
  if (address.port == node.kubeletPort && !own.empty() && !own.front().isMachineLocal()) {
    plan.secondAddress = {own.front().text(), address.port};
  }
  return plan;
}

// A holder that is cut off from the API server may not know that the node was taken away.
Result<std::shared_ptr<tunnel::Tunnel>> relayedAgentOf(const Directory& directory,
                                                       const std::string& node) {
  const auto tunnels = directory.relayed.agents.tunnelsOf(node);
  if (tunnels.empty()) return directory.relayed.agents.find(node);
  const store::SharedRecord record = directory.table.recordOf(node);
  const auto newest = std::find_if(tunnels.rbegin(), tunnels.rend(), [&](const auto& tunnel) {
    const std::string& key = tunnel->holder->nodeKey;
    return key.empty() || (record && record->listsKey(key));
  });
  if (newest != tunnels.rend()) return *newest;
  return fail(Fault::Unreachable,
              "no tunnel: server {} holds one by a key that is not in this server's record",
              tunnels.back()->holder->server);
}

bool isRemotedialer(const tunnel::Tunnel& tunnel) {
  return &tunnel.protocol() == &tunnel::remotedialer::kProtocol;
}

Plan throughOwnTunnel(const Directory& directory, Route route, Reach reach, Turn turn) {
  const std::string node = route.node;
  Plan plan{std::move(route), "node " + node, directory.agentOf(node, reach)};
  plan.isNodes = true;
  if (!plan.tunnel && directory.table.isOverSsh(node))
    return throughOwnSsh(directory, std::move(plan), reach, turn);
  plan.isAgents = true;
  plan.record = directory.table.recordOf(node);
  if (!plan.tunnel) {
    const auto now = Clock::now();
    if (reach == Reach::AnyServer && now < directory.agentLastEnded(node) + kTimeForAgentToReturn)
      plan.notBefore = now + kBetweenPlans;
    return plan;
  }
  if (plan.route.isUndeclaredPort && isRemotedialer(**plan.tunnel)) {
    return {{Route::Action::Direct, node, plan.route.address,
             "no host-network pod declares the port, so its k3s agent would not allow it"}};
  }
  const bool isOursToVet = isRemotedialer(**plan.tunnel) && !(*plan.tunnel)->holder;
  return isOursToVet ? throughStockAgent(directory.table, std::move(plan)) : plan;
}

// An earlier strategy counts for more than being this server's, and not draining for more still.
const KonnectivityAgent* pickAgent(const Directory& directory, std::span<const Strategy> strategies,
                                   const std::vector<std::string>& hosts, Reach reach, Turn turn) {
  const KonnectivityAgent* draining = nullptr;
  for (const Strategy& strategy : strategies) {
    for (const auto* pool : {&directory.konnectivity, &directory.relayed.konnectivity}) {
      const KonnectivityAgent* agent = pool->pick({&strategy, 1}, hosts, turn);
      if (agent != nullptr && !agent->draining) return agent;
      if (draining == nullptr) draining = agent;
      if (reach == Reach::ThisServer) break;
    }
  }
  return draining;
}

Plan throughAnyTunnel(const Directory& directory, const HostPort& target, Route route, Reach reach,
                      Turn turn) {
  std::span<const Strategy> strategies = directory.table.policy().strategies;
  std::vector<std::string> hosts{target.host};
  // A name that is no Node's goes only to an agent that claims it.
  const bool isUnknownName = route.action == Route::Action::Refuse;
  if (isUnknownName) {
    const auto byHost = std::ranges::find(strategies, Strategy::DestHost);
    strategies = {byHost, byHost != strategies.end() ? 1U : 0U};
  } else {
    if (!route.node.empty()) hosts.push_back(route.node);
    hosts.push_back(route.address.host);
  }
  if (const KonnectivityAgent* agent = pickAgent(directory, strategies, hosts, reach, turn)) {
    const std::string reason =
        fmt::format("{}; {} carries it", isUnknownName ? "the name is claimed" : route.reason,
                    agent->describe());
    return {{Route::Action::Tunnel, route.node, isUnknownName ? target : route.address, reason},
            agent->describe(),
            agent->tunnel};
  }

  Plan plan = orThroughAnySsh(directory, {std::move(route)}, reach, turn);
  // A private address that is meant for an agent might be some other machine's here.
  const auto takesAll = [](Strategy strategy) { return strategy != Strategy::DestHost; };
  if (plan.route.action == Route::Action::Direct && std::ranges::any_of(strategies, takesAll)) {
    plan.route.action = Route::Action::Tunnel;
    plan.route.reason += "; it takes a Konnectivity agent";
    plan.carrier = "Konnectivity";
    plan.tunnel = fail(Fault::Unreachable, "No agent available");
  }
  return plan;
}

}  // namespace

Plan Directory::plan(const HostPort& target, Reach reach, Turn turn) const {
  Route route = table.route(target);
  if (route.action == Route::Action::Tunnel)
    return throughOwnTunnel(*this, std::move(route), reach, turn);
  if (route.isUnowned) return throughAnyTunnel(*this, target, std::move(route), reach, turn);
  return {std::move(route)};
}

Plan Directory::planInspection(const std::string& node, Reach reach) const {
  if (table.isRevoked(node)) return refused(fmt::format("node {} is revoked", node));
  auto tunnel = agentOf(node, reach);
  if (!tunnel || &(*tunnel)->protocol() != &tunnel::native::kProtocol) {
    tunnel = fail(Fault::Unreachable,
                  "host checks need Postern's agent on its own tunnel, or else --ssh; {}",
                  tunnel ? "this agent speaks remotedialer" : tunnel.error().message);
  }
  return {{Route::Action::Tunnel, node, {std::string(tunnel::kLoopback), tunnel::kInspectionPort}},
          "node " + node,
          std::move(tunnel)};
}

Result<std::shared_ptr<tunnel::Tunnel>> Directory::agentOf(const std::string& node,
                                                           Reach reach) const {
  auto own = agents.find(node);
  // A stock agent holds a tunnel to every server, and none replaces another.
  if (reach == Reach::ThisServer || !relayed.agents.hasEverConnected(node) ||
      (own && isRemotedialer(**own)))
    return own;
  auto other = relayedAgentOf(*this, node);
  if (own && other) return (*other)->opened() > (*own)->opened() ? other : own;
  if (own || other) return own ? own : other;
  const bool isHeld = !relayed.agents.tunnelsOf(node).empty();
  return isHeld || relayed.agents.lastEnded(node) > agents.lastEnded(node) ? other : own;
}

Clock::time_point Directory::agentLastEnded(const std::string& node) const {
  return std::max(agents.lastEnded(node), relayed.agents.lastEnded(node));
}

std::shared_ptr<tunnel::Tunnel> Directory::agentBefore(const std::string& node,
                                                       const tunnel::Tunnel& newer) const {
  std::shared_ptr<tunnel::Tunnel> found;
  const auto consider = [&](const std::shared_ptr<tunnel::Tunnel>& one) {
    if (one->opened() < newer.opened() && (!found || one->opened() > found->opened())) found = one;
  };
  std::ranges::for_each(agents.tunnelsOf(node), consider);
  // A stock agent holds a tunnel to every server.
  if (const auto held = relayedAgentOf(*this, node);
      held && !(isRemotedialer(**held) && isRemotedialer(newer))) {
    consider(*held);
  }
  return found;
}

void Directory::hangUpUnkeyed(const std::string& node, const std::string& reason) {
  konnectivity.hangUpThoseOn(node, reason);
  if (const auto tunnel = ssh.find(node)) (*tunnel)->hangUp(reason);
}

}  // namespace postern::routing
