// What a node may claim, and who has what several claim. A kubelet writes its Node's host name,
// addresses and pod range, and its pods' addresses, so a later claim displaces no earlier one.
#include <algorithm>
#include <ranges>
#include <tuple>

#include "base/text.h"
#include "routing/routing_table.h"

namespace postern::routing {
namespace {

// As "shop.example" or "shop-host" is of "shop". A kubelet cannot choose its name.
bool isFormOfName(std::string_view hostname, const std::string& name) {
  return hostname == name || hostname.starts_with(name + ".") || hostname.starts_with(name + "-") ||
         name.starts_with(std::string(hostname) + ".");
}

std::unexpected<Error> mayNotClaim(const std::string& node, const Ip& address,
                                   std::string_view what) {
  return fail(Fault::Forbidden, "node {} may not claim {}, which is {}", node, address.text(),
              what);
}

std::unexpected<Error> nameIs(const std::string& name, std::string_view what) {
  return fail(Fault::Forbidden, "{} is {}; choose another --node-name", name, what);
}

}  // namespace

void RoutingTable::noteChangedClaims(const std::string& name, const Member& before,
                                     const Member& after) {
  if (!after.node || isFormOfName(after.node->hostname, name)) {
    changedHostnames_.erase(name);
  } else if (before.node && !before.node->hostname.empty() &&
             before.node->hostname != after.node->hostname) {
    changedHostnames_.insert(name);
  }
  const std::vector<Cidr> ranges = claimedRanges(after);
  if (ranges == claimedRanges(before)) return;
  lateRanges_.erase(name);
  if (std::ranges::any_of(ranges, [&](const Cidr& range) { return isRangeInUse(range, name); })) {
    lateRanges_.insert(name);
  }
}

// By a range that was not itself late, or by a pod whose node has no range to speak for it.
bool RoutingTable::isRangeInUse(const Cidr& range, const std::string& claimant) const {
  const auto isRival = [&](const std::string& node) {
    return node != claimant && !lateRanges_.contains(node);
  };
  for (int bits = widestRange(range.network()); bits < range.bits(); ++bits) {
    if (std::ranges::any_of(podRanges_.of(Cidr(range.network(), bits)), isRival)) return true;
  }
  for (const auto& [narrower, nodes] : podRanges_.from(range)) {
    if (!range.contains(narrower.network())) break;
    if (std::ranges::any_of(nodes, isRival)) return true;
  }
  const auto isRivalPod = [&](const Holder& one) {
    return !one.pod.empty() && one.node != claimant && !hasPodRange(one.node);
  };
  for (const auto& [address, holders] : addresses_.from(range.network())) {
    if (!range.contains(address)) break;
    if (std::ranges::any_of(holders, isRivalPod)) return true;
  }
  return false;
}

bool RoutingTable::hasPodRange(const std::string& node) const {
  return hasNode(node) && !member(node).node->podRanges.empty();
}

const std::string* RoutingTable::rangeOwner(const Ip& address) const {
  if (!mayBePod(address)) return nullptr;
  const auto rank = [&](const std::string& node) {
    return std::tuple<bool, std::string_view, std::string_view>(lateRanges_.contains(node),
                                                                member(node).node->created, node);
  };
  const std::string* owner = nullptr;
  for (int bits = widestRange(address); bits <= (address.isV4() ? 32 : 128); ++bits) {
    for (const std::string& node : podRanges_.of(Cidr(address, bits))) {
      if (owner == nullptr || rank(node) < rank(*owner)) owner = &node;
    }
  }
  return owner;
}

// A record's addresses have been vetted. A Node's word alone does not count in the pod network.
bool RoutingTable::isBelieved(const Holder& holder, const Ip& address) const {
  if (!holder.pod.empty()) return true;
  if (member(holder.node).hasAgent()) return isGranted(holder.node, address);
  return !anyContains(policy_.podRanges, address);
}

bool RoutingTable::isGranted(const std::string& node, const Ip& address) const {
  const store::SharedRecord& record = member(node).record;
  return record && std::ranges::count(record->addresses, address) > 0;
}

std::vector<RoutingTable::Holder> RoutingTable::holdersOf(const Ip& address) const {
  std::vector<Holder> holders;
  std::ranges::copy_if(addresses_.of(address), std::back_inserter(holders),
                       [&](const Holder& one) { return isBelieved(one, address); });
  return holders;
}

// Some pod networks ignore the Nodes' ranges, so a pod counts anywhere until the range's owner has
// a pod at the same address.
const RoutingTable::Holder& RoutingTable::choosePod(const Ip& address,
                                                    const std::vector<Holder>& line) const {
  const auto first = std::ranges::find_if(
      line, [&](const Holder& one) { return !one.pod.empty() && !isRevoked(one.node); });
  if (line.size() == 1 || first == line.end()) return line.front();
  const std::string* owner = rangeOwner(address);
  if (owner == nullptr || (lateRanges_.contains(*owner) && !hasPodRange(first->node)))
    return *first;
  const auto inRange = std::ranges::find_if(
      line, [&](const Holder& one) { return !one.pod.empty() && one.node == *owner; });
  return inRange != line.end() ? *inRange : *first;
}

// The first node to have the address, and each other that a dial might as well be meant for. Sites
// repeat private addresses, but only a pod that the cluster made shows that such a dial is likely.
std::vector<std::string> RoutingTable::nodesBehind(const Ip& address, uint16_t port) const {
  std::vector<Holder> holders = holdersOf(address);
  std::erase_if(holders, [](const Holder& one) { return !one.pod.empty(); });
  std::vector<std::string> nodes{holders.front().node};
  if (policy_.hasKubernetes && nodeOf(nodes.front()).isKubeletPort(port)) return nodes;
  const bool isDeclared = !hostPorts_.of({nodes.front(), port}).empty();
  const auto isClusters = [&](const std::string& key) { return !pods_.at(key).pod.isMirror; };
  for (const Holder& other : holders | std::views::drop(1)) {
    const auto pods =
        isDeclared ? hostPorts_.of({other.node, port}) : hostNetworkPods_.of(other.node);
    if (!policy_.hasKubernetes || std::ranges::any_of(pods, isClusters))
      nodes.push_back(other.node);
  }
  return nodes;
}

void RoutingTable::settle(const ClaimOrder& known) {
  isSettled_ = true;
  onPodNetworkChange("");
  // Only creation times are beyond a kubelet's reach.
  const auto created = [&](const std::string& node) {
    return hasNode(node) ? std::string_view(member(node).node->created) : std::string_view();
  };
  hostnames_.reorder([&](const std::string& hostname, const std::string& node) {
    return std::tuple(known.placeOf(hostname, node), known.overShare.contains(node), created(node),
                      std::string_view(node));
  });
  addresses_.reorder([&](const Ip& address, const Holder& one) {
    const bool isPod = !one.pod.empty();
    const auto since = isPod ? std::string_view(pods_.at(one.pod).pod.created) : created(one.node);
    return std::tuple(known.placeOf(address, one.name()), known.overShare.contains(one.node), isPod,
                      since, std::string_view(one.name()));
  });
  lateRanges_.clear();
  for (const std::string& node : known.lateRanges) {
    if (!claimedRanges(member(node)).empty()) lateRanges_.insert(node);
  }
  for (const std::string& node : known.changedHostnames) {
    if (hasNode(node) && !isFormOfName(nodeOf(node).hostname, node)) changedHostnames_.insert(node);
  }
}

ClaimOrder RoutingTable::claimOrder() const {
  using enum ClaimOrder::Dispute::Over;
  std::vector<ClaimOrder::Dispute> disputes;
  for (const std::string& hostname : hostnames_.contested()) {
    disputes.push_back({Hostname, hostname});
    for (const std::string& node : hostnames_.of(hostname))
      disputes.back().claimants.push_back({node, node});
  }
  for (const Ip& address : addresses_.contested()) {
    const auto line = addresses_.of(address);
    // After a reboot, a node's pods take each other's addresses for a while.
    const auto isLikeFirst = [&](const Holder& one) {
      return !one.pod.empty() && one.node == line.front().node;
    };
    if (std::ranges::all_of(line, isLikeFirst)) continue;
    disputes.push_back({line.front().pod.empty() ? NodeAddress : PodAddress, address.text()});
    for (const Holder& one : line) disputes.back().claimants.push_back({one.name(), one.node});
  }
  ClaimOrder order = ClaimOrder::of(disputes);
  order.lateRanges = lateRanges_;
  order.changedHostnames = changedHostnames_;
  return order;
}

std::vector<std::string> RoutingTable::warningsAbout(const std::string& name) const {
  std::vector<std::string> warnings;
  const Member& found = member(name);
  if (!found.node || found.isRevoked()) return warnings;
  const auto warnIfAnothers = [&](std::string_view what, const std::string& host) {
    const std::string other = route({host, found.node->kubeletPort}).node;
    if (other.empty() || other == name) return;
    warnings.push_back(fmt::format("its {} {} is node {}'s, so requests for its kubelet go there",
                                   what, printable(host, 253), other));
  };
  if (!found.node->hostname.empty()) {
    warnIfAnothers("host name", found.node->hostname);
  } else if (const std::vector<Ip> addresses = found.node->addresses(); !addresses.empty()) {
    warnIfAnothers("address", addresses.front().text());
  }
  if (lateRanges_.contains(name)) {
    warnings.emplace_back("its pod range came when another node was using part of it");
  }
  if (found.hasTunnel() && name != policy_.localNode && !strayPods_.of(name).empty()) {
    warnings.push_back(fmt::format(
        "it has pods outside --cluster-cidr {}, which its tunnel does not carry; give the server "
        "the cluster's pod network",
        joinWith(textsOf(policy_.podRanges), ",")));
  }
  return warnings;
}

Result<> RoutingTable::vetNewName(const std::string& name) const {
  TRY(policy_.vetNodeName(name));
  const auto isIt = [&](std::string_view host) {
    return host.starts_with('*') ? name.ends_with(host.substr(1)) : name == host;
  };
  if (std::ranges::any_of(otherServers_, isIt)) return nameIs(name, "a name of another server");
  if (isOverSsh(name)) return nameIs(name, "the name of a node that is reached by SSH");
  if (const auto address = Ip::parse(name)) TRY(vetAgainstCluster(name, *address));
  return vetNameAgainstNodes(name);
}

Result<> RoutingTable::vetNameAgainstNodes(const std::string& name) const {
  if (const auto address = Ip::parse(name)) {
    const auto holders = holdersOf(*address);
    if (!holders.empty() && !hasNode(name))
      return nameIs(name, "an address of node " + holders.front().node);
  }
  // Or a kubelet could bar one name after another.
  for (const std::string& other : hostnames_.of(name)) {
    if (!changedHostnames_.contains(other)) return nameIs(name, "the host name of node " + other);
  }
  return {};
}

Result<> RoutingTable::vetAddress(const std::string& node, const Ip& address) const {
  TRY(vetAgainstCluster(node, address));
  return vetAgainstNodes(node, address);
}

std::vector<Error> RoutingTable::dropAddressesOfOthers(const std::string& node,
                                                       std::vector<Ip>& addresses) const {
  std::vector<Error> reasons;
  std::erase_if(addresses, [&](const Ip& address) {
    const Result<> free = vetAgainstNodes(node, address);
    if (free || !vetAgainstCluster(node, address)) return false;
    reasons.push_back(free.error());
    return true;
  });
  return reasons;
}

Result<> RoutingTable::vetAgainstCluster(const std::string& node, const Ip& address) const {
  const auto refuse = [&](std::string_view what) { return mayNotClaim(node, address, what); };
  if (address.isMachineLocal()) return refuse("a loopback or link-local address");
  if (std::ranges::count(policy_.serverAddresses, address) > 0) {
    return refuse("an address of the server");
  }
  if (isServiceAddress(address)) return refuse("in the Service range");
  if (isGranted(node, address)) return {};
  if (otherServers_.contains(address.text())) return refuse("an address of another server");
  if (anyContains(policy_.podRanges, address)) return refuse("in the pod network");
  for (const std::string& other : controlPlaneAddresses_.of(address)) {
    if (other != node) return refuse("an address of control-plane node " + other);
  }
  return {};
}

Result<> RoutingTable::vetAgainstNodes(const std::string& node, const Ip& address) const {
  // What was granted stands, or another node could take it away by claiming it.
  if (isGranted(node, address)) return {};
  const auto refuse = [&](std::string_view what) { return mayNotClaim(node, address, what); };
  if (rangeOwner(address) != nullptr) return refuse("in the pod network");
  for (const Holder& earlier : addresses_.of(address)) {
    if (!earlier.pod.empty()) return refuse("in the pod network");
    if (earlier.node == node || address.isPrivate()) break;
    if (isBelieved(earlier, address)) return refuse("the public address of node " + earlier.node);
  }
  const auto recorded = recordedAddresses_.of(address);
  if (address.isPrivate() || recorded.empty()) return {};
  return refuse("the public address of node " + recorded.front());
}

}  // namespace postern::routing
