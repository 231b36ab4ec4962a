// Which node may send and receive which packets.
#include <algorithm>

#include "routing/routing_table.h"

namespace postern::routing {

Result<std::vector<Cidr>> RoutingTable::podNetworkRangesOf(const std::string& name) const {
  const Member& one = member(name);
  if (one.hasAgent() && (one.isQuarantined() || (one.node && one.node->isQuarantined)))
    return fail(Fault::Forbidden, "node {} is in quarantine until it is approved", name);
  return podRangesOf(name);
}

Result<std::vector<Cidr>> RoutingTable::podRangesOf(const std::string& name) const {
  const Member& one = member(name);
  if (!one.hasAgent()) return fail(Fault::Forbidden, "node {} is not admitted", name);
  if (!one.node)
    return fail(Fault::Unavailable, "node {} has no pod range until its kubelet registers", name);
  if (one.node->podRanges.empty()) {
    return fail(Fault::Unavailable,
                "Node {} has no spec.podCIDR; kube-controller-manager gives it one if it has the "
                "flags of `postern controller-manager-flags`",
                name);
  }
  for (const Cidr& range : one.node->podRanges) TRY(vetPodRange(name, range));
  return one.node->podRanges;
}

// All of it must be the node's, since its neighbours judge its packets by the range alone.
Result<> RoutingTable::vetPodRange(const std::string& name, const Cidr& range) const {
  const auto refuse = [&](std::string_view why) {
    return fail(Fault::Forbidden, "the pod range of Node {}, {}, {}", name, range.text(), why);
  };
  const auto holds = [&](const Cidr& whole) {
    return whole.contains(range.network()) && whole.bits() <= range.bits();
  };
  if (std::ranges::none_of(policy_.podRanges, holds)) return refuse("is outside --cluster-cidr");
  if (range.bits() < widestRange(range.network())) return refuse("is too wide for one node");
  for (const auto& [part, claimants] : podRanges_.from(range)) {
    if (!range.contains(part.network())) break;
    const std::string* owner = rangeOwner(part.network());
    if (owner != nullptr && *owner != name) return refuse("overlaps that of Node " + *owner);
  }
  return {};
}

std::string RoutingTable::podNetworkOwnerOf(const Ip& address) const {
  const std::string* owner = isSettled_ ? rangeOwner(address) : nullptr;
  return owner != nullptr && podNetworkRangesOf(*owner) ? *owner : "";
}

// A range that comes or goes may also decide whether those that overlap it can be used.
void RoutingTable::notePodNetworkChange(const std::string& name, const Member& before,
                                        const Member& after) {
  onPodNetworkChange(name);
  if (claimedRanges(before) == claimedRanges(after)) return;
  for (const Member* one : {&before, &after}) {
    for (const Cidr& range : claimedRanges(*one)) {
      for (int bits = widestRange(range.network()); bits < range.bits(); ++bits) {
        for (const std::string& node : podRanges_.of(Cidr(range.network(), bits)))
          onPodNetworkChange(node);
      }
      for (const auto& [part, claimants] : podRanges_.from(range)) {
        if (!range.contains(part.network())) break;
        for (const std::string& node : claimants) onPodNetworkChange(node);
      }
    }
  }
}

bool RoutingTable::Member::isAlikeInPodNetwork(const Member& other) const {
  if (record != other.record || !node != !other.node) return false;
  return !node || (node->podRanges == other.node->podRanges &&
                   node->isQuarantined == other.node->isQuarantined);
}

}  // namespace postern::routing
