#include "tunnel/directory.h"

#include <algorithm>

#include "tunnel/remotedialer/server_end.h"

namespace postern::tunnel {
namespace {

// A stock agent's watches may lag the server's, and start no sooner than its tunnel.
constexpr Duration kTimeForAgentToHear = 1s;
constexpr Duration kTimeForAgentToList = 3s;

Plan refused(std::string reason) { return {{Route::Action::Refuse, {}, {}, std::move(reason)}}; }

Plan throughStockAgent(const RoutingTable& table, Plan plan) {
  const auto news = table.vetStockDial(plan.route);
  if (!news) return refused(fmt::format("{}: {}", plan.carrier, news.error().message));
  if (*news) {
    plan.notBefore =
        std::max(**news + kTimeForAgentToHear, (*plan.tunnel)->opened() + kTimeForAgentToList);
  }
  // Old agents do not allow ::1, even in an IPv6 cluster.
  if (plan.route.address.host == kLoopback) plan.route.address.host = "127.0.0.1";
  return plan;
}

// The plan, unless another node's SSH connection can carry it.
Plan orThroughAnySsh(const Directory& directory, Plan plan) {
  const RoutingTable& table = directory.table;
  if (!plan.route.isInClusterNetwork || table.policy().mode < EgressMode::Pod) return plan;
  auto [node, tunnel] =
      directory.ssh.nextHealthy([&](const std::string& name) { return !table.isRevoked(name); });
  if (!tunnel) return plan;
  const std::string reason = fmt::format("{}; node {} carries it by SSH", plan.route.reason, node);
  return {{Route::Action::Tunnel, node, plan.route.address, reason}, "node " + node, tunnel};
}

// No agent has rules of its own there, so the server has them.
Plan throughOwnSsh(const Directory& directory, Plan plan) {
  plan.tunnel = directory.ssh.find(plan.route.node);
  const HostPort& address = plan.route.address;
  if (address.host != kLoopback) {
    return plan.tunnel ? plan : orThroughAnySsh(directory, std::move(plan));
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

Plan throughOwnTunnel(const Directory& directory, Route route) {
  const std::string node = route.node;
  Plan plan{std::move(route), "node " + node, directory.agents.find(node)};
  if (!plan.tunnel) {
    return directory.table.isOverSsh(node) ? throughOwnSsh(directory, std::move(plan)) : plan;
  }
  const bool stock = &(*plan.tunnel)->protocol() == &remotedialer::kProtocol;
  return stock ? throughStockAgent(directory.table, std::move(plan)) : plan;
}

Plan throughAnyTunnel(const Directory& directory, const HostPort& target, Route route) {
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
  if (const konnectivity::Agent* agent = directory.konnectivity.pick(strategies, hosts)) {
    const std::string reason =
        fmt::format("{}; {} carries it", isUnknownName ? "the name is claimed" : route.reason,
                    agent->describe());
    return {{Route::Action::Tunnel, route.node, isUnknownName ? target : route.address, reason},
            agent->describe(),
            agent->tunnel};
  }

  Plan plan = orThroughAnySsh(directory, {std::move(route)});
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

Plan Directory::plan(const HostPort& target) const {
  Route route = table.route(target);
  if (route.action == Route::Action::Tunnel) return throughOwnTunnel(*this, std::move(route));
  if (route.isUnowned) return throughAnyTunnel(*this, target, std::move(route));
  return {std::move(route)};
}

void Directory::hangUpUnkeyed(const std::string& node, const std::string& reason) {
  konnectivity.hangUpThoseOn(node, reason);
  if (const auto tunnel = ssh.find(node)) (*tunnel)->hangUp(reason);
}

}  // namespace postern::tunnel
