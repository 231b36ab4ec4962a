// What a k3s agent will dial. It drops its whole tunnel at anything else, so this errs on the side
// of refusing.

#include <algorithm>

#include "routing/routing_table.h"

namespace postern::routing {

Result<RoutingTable::SeenAt> RoutingTable::vetStockDial(const Route& route) const {
  const Member& host = member(route.node);
  const kube::Node node = nodeOf(route.node);
  const uint16_t port = route.address.port;
  const auto refuse = [&](std::string_view why) {
    return fail(Fault::Forbidden, "its k3s agent would not allow {}: {}", route.address.text(),
                why);
  };

  const auto address = route.address.ip();
  if (!address) {
    if (std::ranges::count(policy_.remotedialerPorts, port) > 0) return SeenAt();
    if (!node.isKubeletPort(port)) {
      return refuse("the port is not the kubelet's, and --remotedialer-allow does not list it");
    }
    if (port == kube::kKubeletPort || port == kube::kStreamingPort) return SeenAt();
    // It looks each second until its Node is ready.
    if (!node.isReady || host.awaitsHeartbeat) {
      return refuse(
          "it learns its kubelet's port only once its Node is ready, and has said so since it "
          "started");
    }
    return host.kubeletPortSeen + 1s;
  }
  if (!node.carriesPodTraffic) return refuse("its Node lacks the egress label");

  const bool own = std::ranges::count(node.addresses(), *address) > 0;
  if (own && std::ranges::count(node.internalAddresses, *address) == 0) {
    return refuse("the address is not its InternalIP");
  }
  if (policy_.mode == tunnel::EgressMode::Cluster) {
    if (!own && !anyContains(policy_.podRanges, *address)) {
      return refuse("the address is outside --cluster-cidr");
    }
    // Any other agent has its mode from another server, and that may be the narrower one.
    if (host.record && !host.record->followsKubelet) return SeenAt();
  }

  // One pod that is being deleted takes the port or the address away from the others too.
  std::vector<std::string> pods;
  if (own) std::ranges::copy(hostPorts_.of({route.node, port}), std::back_inserter(pods));
  for (const Holder& holder : addresses_.of(*address)) {
    if (!own && holder.node == route.node) pods.push_back(holder.pod);
  }
  if (pods.empty()) return refuse("no pod of its node has it");
  Clock::time_point newest;
  for (const std::string& key : pods) {
    const auto entry = pods_.find(key);
    if (entry == pods_.end() || entry->second.pod.isLeaving) {
      return refuse("pod " + key + " is being deleted");
    }
    if (entry->second.isShadowed) {
      return refuse("it forgot that when another pod was deleted; any change to pod " + key +
                    " reminds it");
    }
    if (own && std::ranges::count(entry->second.pod.sidecarPorts, port) > 0) {
      return refuse("the port is an init container's");
    }
    newest = std::max(newest, entry->second.seen);
  }
  return newest;
}

void RoutingTable::shadowSuccessorsOf(const std::string& key, const kube::Pod& leaving) {
  const auto shadow = [&](const std::string& other) {
    const auto entry = pods_.find(other);
    if (other != key && entry != pods_.end()) entry->second.isShadowed = true;
  };
  for (const Ip& address : leaving.leavingAddresses) {
    for (const Holder& holder : addresses_.of(address)) {
      if (holder.node == leaving.node) shadow(holder.pod);
    }
  }
  for (const uint16_t port : leaving.leavingPorts) {
    std::ranges::for_each(hostPorts_.of({leaving.node, port}), shadow);
  }
}

}  // namespace postern::routing
