// Whether a dial that is meant for one node arrives at another.
#include <algorithm>

#include "routing/routing_table.h"

namespace postern::routing {

// A direct dial to an address that the node itself reports is what a plain cluster would make.
bool RoutingTable::takesDialFrom(const std::string& name, const Route& route) const {
  if (route.node.empty() || route.node == name) return false;
  const auto address = route.address.ip();
  return route.action == Route::Action::Tunnel || member(name).hasTunnel() || !address ||
         std::ranges::count(claimedAddresses(member(name)), *address) == 0;
}

RoutingTable::NodeHosts RoutingTable::hostsOf(const std::string& name,
                                              std::optional<uint16_t> port) const {
  NodeHosts hosts;
  if (policy_.mode == tunnel::EgressMode::Disabled) return hosts;
  const kube::Node node = nodeOf(name);
  const auto add = [&](const std::string& host) {
    const Route found = route({host, port.value_or(node.kubeletPort)});
    hosts.push_back({host, takesDialFrom(name, found) ? found.node : ""});
  };
  if (!node.hostname.empty()) add(node.hostname);
  if (!node.internalAddresses.empty()) add(node.internalAddresses.front().text());
  if (!node.externalAddresses.empty()) add(node.externalAddresses.front().text());
  return hosts;
}

std::optional<std::string> RoutingTable::laterNodeAt(const HostPort& target) const {
  const auto address = target.ip();
  if (!address || addresses_.of(*address).size() < 2) return std::nullopt;
  const Route found = route(target);
  for (const Holder& one : addresses_.of(*address)) {
    if (one.pod.empty() && takesDialFrom(one.node, found)) return one.node;
  }
  return std::nullopt;
}

}  // namespace postern::routing
