// Where a target goes. The first rule that fits decides, and gives its reason.
#include "base/text.h"
#include "routing/routing_table.h"

namespace postern::routing {
namespace {

Route refusal(std::string reason) { return {Route::Action::Refuse, {}, {}, std::move(reason)}; }

Route toLoopbackOf(std::string node, uint16_t port, std::string reason) {
  return {Route::Action::Tunnel,
          std::move(node),
          {std::string(tunnel::kLoopback), port},
          std::move(reason)};
}

Route sharedBy(const Ip& address, std::vector<std::string> nodes) {
  std::ranges::sort(nodes);
  return refusal(fmt::format("the address {} is shared by nodes {}; reach them by name",
                             address.text(), printable(joinWith(nodes, " and "), 400)));
}

}  // namespace

Route RoutingTable::route(const HostPort& target) const {
  const auto address = target.ip();
  return address ? routeAddress(*address, target) : routeName(target);
}

std::optional<std::string> RoutingTable::kubeletAt(const HostPort& target) const {
  Route found = route(target);
  // A route to the server's own address names no node.
  const kube::Node node = nodeOf(found.node.empty() ? policy_.localNode : found.node);
  if (found.isInClusterNetwork || !node.isKubeletPort(target.port)) return std::nullopt;
  return std::move(found.node);
}

std::string RoutingTable::nodeOfPod(const std::string& key) const {
  const auto entry = pods_.find(key);
  return entry != pods_.end() ? entry->second.pod.node : "";
}

std::optional<uint16_t> RoutingTable::kubeletPort(const std::string& node) const {
  return hasNode(node) ? std::optional(member(node).node->kubeletPort) : std::nullopt;
}

Route RoutingTable::routeName(const HostPort& target) const {
  const std::string& name = target.host;
  if (members_.contains(name) || name == policy_.localNode) return routeToNode(name, target.port);

  // The API server asks for a Node's host name, which need not be the Node's name.
  const bool meansSomethingElse = !policy_.vetNodeName(name) || policy_.mayLookUp(name);
  for (const std::string& node : hostnames_.of(name)) {
    if (!meansSomethingElse || !member(node).hasTunnel()) return routeToNode(node, target.port);
  }
  if (policy_.mayLookUp(name)) return unowned({}, target, "--direct-name allows the name");
  Route unknown =
      refusal(fmt::format("no node is named {}, and --direct-name does not list it", name));
  unknown.isUnowned = !meansSomethingElse;
  return unknown;
}

Route RoutingTable::routeToNode(const std::string& name, uint16_t port) const {
  const Member& found = member(name);
  const bool local = name == policy_.localNode;
  if (found.isRevoked()) return refusal(fmt::format("node {} is revoked", name));
  if (found.hasTunnel() && !local) return toLoopbackOf(name, port, "the name is the node's");
  if (!found.node && !local) return refusal(fmt::format("node {} has not joined yet", name));

  const std::vector<Ip> addresses = found.node ? found.node->addresses() : std::vector<Ip>();
  const std::string fallback = local ? "127.0.0.1" : name;
  const HostPort address{addresses.empty() ? fallback : addresses.front().text(), port};
  if (local) return direct(name, address, "the node is the server's own");
  return unowned(name, address, "the node has no agent");
}

// A kubelet cannot choose its name, so a name that is an address comes before any claim to that.
std::optional<Route> RoutingTable::routeAddressAsName(const Ip& address,
                                                      const HostPort& target) const {
  const std::string& name = target.host;
  const Member& named = member(name);
  if (!named.node && !named.hasTunnel() && !named.isRevoked()) return std::nullopt;
  if (name == policy_.localNode || !policy_.vetNodeName(name) || isServiceAddress(address)) {
    return std::nullopt;
  }
  if (named.isRevoked()) {
    if (!holdersOf(address).empty()) return std::nullopt;
    return routeToNode(name, target.port);
  }
  if (!named.hasTunnel()) return unowned(name, target, "the node has no agent");
  const kube::Node node = nodeOf(name);
  if (!node.isKubeletPort(target.port) && std::ranges::count(node.addresses(), address) > 0) {
    auto toPod = routeHostNetwork(name, target);
    if (toPod && toPod->action == Route::Action::Tunnel) return toPod;
  }
  return routeToNode(name, target.port);
}

Route RoutingTable::routeAddress(const Ip& address, const HostPort& target) const {
  if (auto named = routeAddressAsName(address, target)) return *std::move(named);
  if (policy_.mode == tunnel::EgressMode::Disabled) return direct({}, target, "egress is disabled");
  if (address.isMachineLocal() || std::ranges::count(policy_.serverAddresses, address) > 0) {
    return unowned({}, target, "the address is the server's own");
  }
  const auto holders = holdersOf(address);
  if (!isServiceAddress(address) && !holders.empty() && holders.front().pod.empty()) {
    return routeNodeAddress(address, target);
  }
  Route route = routeOtherAddress(address, target);
  route.isInClusterNetwork =
      !route.node.empty() || isServiceAddress(address) || anyContains(policy_.podRanges, address);
  return route;
}

Route RoutingTable::routeOtherAddress(const Ip& address, const HostPort& target) const {
  if (isServiceAddress(address)) return unowned({}, target, "the address is a Service's");
  if (policy_.mode >= tunnel::EgressMode::Pod) {
    if (const auto holders = holdersOf(address); !holders.empty()) {
      const Holder& chosen = choosePod(address, holders);
      return routeThrough(chosen.node, target, "pod " + chosen.pod);
    }
    if (const std::string* owner = rangeOwner(address)) {
      return routeThrough(*owner, target, "a pod range");
    }
    if (const auto strays = strayAddresses_.of(address); !strays.empty()) {
      return unowned({}, target,
                     fmt::format("the address that pod {} reports is outside --cluster-cidr {}",
                                 strays.front().pod, joinWith(textsOf(policy_.podRanges), ",")));
    }
  }
  return unowned({}, target, "no node has the address");
}

Route RoutingTable::routeNodeAddress(const Ip& address, const HostPort& target) const {
  std::vector<std::string> nodes = nodesBehind(address, target.port);
  const std::string name = nodes.front();
  if (std::ranges::none_of(nodes, [&](const auto& node) { return member(node).hasTunnel(); })) {
    return unowned(name, target, "the node has no agent");
  }
  if (nodes.size() > 1) return sharedBy(address, std::move(nodes));
  if (name == policy_.localNode) return direct(name, target, "the node is the server's own");

  if (nodeOf(name).isKubeletPort(target.port)) {
    return toLoopbackOf(name, target.port, "the address and port are the kubelet's");
  }
  if (auto toPod = routeHostNetwork(name, target)) return *std::move(toPod);
  return direct(name, target, "the port is neither the kubelet's nor one that the mode carries");
}

// The agent has the same rule, in agent/dial_rules.cc.
std::optional<Route> RoutingTable::routeHostNetwork(const std::string& node,
                                                    const HostPort& target) const {
  if (policy_.mode == tunnel::EgressMode::Cluster) return routeThrough(node, target, "an address");
  if (policy_.mode != tunnel::EgressMode::Pod) return std::nullopt;
  if (const auto pods = hostPorts_.of({node, target.port}); !pods.empty()) {
    return routeThrough(node, target, "host-network pod " + pods.front());
  }
  if (hostNetworkPods_.of(node).empty()) return std::nullopt;
  Route route = routeThrough(node, target, "the address of the host-network pods");
  route.isUndeclaredPort = route.action == Route::Action::Tunnel;
  return route;
}

Route RoutingTable::routeThrough(const std::string& node, const HostPort& target,
                                 const std::string& what) const {
  const Member& host = member(node);
  const std::string whose = fmt::format("it is {} of node {}", what, node);
  if (host.isRevoked()) return refusal(whose + ", which is revoked");
  if (node == policy_.localNode) return direct(node, target, whose + ", the server's own");
  if (!host.hasTunnel()) return unowned(node, target, whose + ", which has no agent");
  if (!host.isOverSsh() && (!host.node || !host.node->carriesPodTraffic)) {
    return direct(node, target, whose + ", which lacks the egress label");
  }
  return {Route::Action::Tunnel, node, target, whose};
}

Route RoutingTable::direct(std::string node, HostPort address, std::string reason) const {
  if (const auto ip = address.ip()) {
    if (const auto allowed = policy_.vetDirect(*ip); !allowed) {
      return refusal(allowed.error().message);
    }
  }
  return {Route::Action::Direct, std::move(node), std::move(address), std::move(reason)};
}

// A direct dial, which is left to others unless it leads to the server's own machine.
Route RoutingTable::unowned(std::string node, HostPort address, std::string reason) const {
  const auto ip = address.ip();
  const bool servers = (!node.empty() && node == policy_.localNode) ||
                       (ip ? std::ranges::count(policy_.serverAddresses, *ip) > 0
                           : std::ranges::count(policy_.serverNames, address.host) > 0);
  Route route = direct(std::move(node), std::move(address), std::move(reason));
  route.isUnowned = route.action == Route::Action::Direct && !servers &&
                    policy_.mode != tunnel::EgressMode::Disabled;
  return route;
}

}  // namespace postern::routing
