// Keeping the table. Look-ups are in routing_lookup.cc, and rival claims in routing_claims.cc.
#include "routing/routing_table.h"

#include <algorithm>
#include <ranges>

#include "base/keys_after.h"

namespace postern::routing {
namespace {

std::vector<std::pair<std::string, uint16_t>> hostPortsOf(const kube::Pod& pod) {
  std::vector<std::pair<std::string, uint16_t>> ports;
  ports.reserve(pod.hostPorts.size());
  for (const uint16_t port : pod.hostPorts) ports.emplace_back(pod.node, port);
  return ports;
}

std::vector<std::string> nodeIf(bool holds, const kube::Pod& pod) {
  return holds ? std::vector{pod.node} : std::vector<std::string>();
}

}  // namespace

bool RoutingTable::Member::hasAgent() const {
  return record && record->state == store::NodeState::Admitted;
}

bool RoutingTable::Member::isRevoked() const {
  return record && record->state == store::NodeState::Revoked;
}

void RoutingTable::setRecord(const std::string& name, store::SharedRecord record) {
  Member after = member(name);
  after.record = std::move(record);
  replaceMember(name, std::move(after));
}

void RoutingTable::setNode(const std::string& name, std::optional<kube::Node> node) {
  Member after = member(name);
  if (node) {
    const kube::Node before = nodeOf(name);
    const bool isHeard =
        node->heartbeat != before.heartbeat && std::exchange(after.awaitsHeartbeat, false);
    if (isHeard || node->kubeletPort != before.kubeletPort || node->isReady != before.isReady) {
      after.kubeletPortSeen = Clock::now();
    }
  }
  after.node = node ? std::make_shared<const kube::Node>(*std::move(node)) : nullptr;
  replaceMember(name, std::move(after));
}

void RoutingTable::setOverSsh(const std::string& name, bool overSsh) {
  Member after = member(name);
  after.overSsh = overSsh;
  replaceMember(name, std::move(after));
}

void RoutingTable::setOverPeersSsh(const std::string& name, bool overSsh) {
  Member after = member(name);
  after.overPeersSsh = overSsh;
  replaceMember(name, std::move(after));
}

void RoutingTable::noteAgentStart(const std::string& name) {
  const auto found = members_.find(name);
  if (found != members_.end()) found->second.awaitsHeartbeat = true;
}

void RoutingTable::replaceMember(const std::string& name, Member after) {
  const auto recorded = [](const Member& m) {
    return m.record ? m.record->addresses : std::vector<Ip>();
  };
  const auto aliases = [&](const Member& m) {
    const bool differs = m.node && !m.node->hostname.empty() && m.node->hostname != name;
    return differs && !m.isRevoked() ? std::vector{m.node->hostname} : std::vector<std::string>();
  };
  const auto ofControlPlane = [this](const Member& m) {
    return m.node && m.node->isControlPlane ? claimedAddresses(m) : std::vector<Ip>();
  };
  const Member& before = member(name);
  if (before.isQuarantined()) --quarantined_;
  if (after.isQuarantined()) ++quarantined_;
  if (!before.isAlikeInPodNetwork(after)) notePodNetworkChange(name, before, after);
  if (before.record != after.record || !before.node != !after.node ||
      before.isOverSsh() != after.isOverSsh() ||
      (before.node && before.node->readySince != after.node->readySince)) {
    onNodeChange(name);
  }
  noteChangedClaims(name, before, after);
  addresses_.change({name, ""}, claimedAddresses(before), claimedAddresses(after));
  recordedAddresses_.change(name, recorded(before), recorded(after));
  controlPlaneAddresses_.change(name, ofControlPlane(before), ofControlPlane(after));
  podRanges_.change(name, claimedRanges(before), claimedRanges(after));
  hostnames_.change(name, aliases(before), aliases(after));
  if (after.record || after.node || after.isOverSsh()) {
    members_[name] = std::move(after);
  } else {
    members_.erase(name);
  }
}

// By its Node, so that it keeps its place in line while its agent restarts. See isBelieved().
std::vector<Ip> RoutingTable::claimedAddresses(const Member& member) const {
  if (member.hasAgent() && !policy_.hasKubernetes) return member.record->addresses;
  return member.node && !member.isRevoked() ? member.node->addresses() : std::vector<Ip>();
}

std::vector<Cidr> RoutingTable::claimedRanges(const Member& member) {
  if (!member.node || member.isRevoked()) return {};
  std::vector<Cidr> ranges = member.node->podRanges;
  std::erase_if(ranges,
                [](const Cidr& range) { return range.bits() < widestRange(range.network()); });
  return ranges;
}

void RoutingTable::setPod(const std::string& key, std::optional<kube::Pod> pod) {
  kube::Pod after = std::move(pod).value_or(kube::Pod());
  const auto isStray = [&](const Ip& address) { return !mayBePod(address); };
  std::vector<Ip> strays;
  std::ranges::copy_if(after.addresses, std::back_inserter(strays), isStray);
  std::erase_if(after.addresses, isStray);
  PodEntry& entry = pods_[key];
  const kube::Pod& before = entry.pod;
  const auto change = [&](Claims<Ip, Holder>& claims, const auto& from, const auto& to) {
    const bool hasMoved = before.node != after.node;
    if (hasMoved) claims.change({before.node, key}, from, {});
    claims.change({after.node, key}, hasMoved ? std::vector<Ip>() : from, to);
  };
  change(addresses_, before.addresses, after.addresses);
  change(strayAddresses_, entry.strayAddresses, strays);
  strayPods_.change(key, nodeIf(!entry.strayAddresses.empty(), before),
                    nodeIf(!strays.empty(), after));
  hostPorts_.change(key, hostPortsOf(before), hostPortsOf(after));
  hostNetworkPods_.change(key, nodeIf(before.isOnHostNetwork, before),
                          nodeIf(after.isOnHostNetwork, after));
  shadowSuccessorsOf(key, after.isLeaving ? after : before);
  // A pod that has ended still has logs, so its node is kept.
  if (after.node.empty()) {
    pods_.erase(key);
    return;
  }
  if (after != before || entry.isShadowed) entry = {std::move(after), Clock::now()};
  entry.strayAddresses = std::move(strays);
}

void RoutingTable::setServiceRanges(const std::string& name, std::vector<Cidr> ranges) {
  if (ranges.empty()) {
    serviceRanges_.erase(name);
  } else {
    serviceRanges_[name] = std::move(ranges);
  }
}

std::vector<std::string> RoutingTable::nodeNames() const {
  const auto names = std::views::keys(members_);
  return {names.begin(), names.end()};
}

std::vector<std::string> RoutingTable::nextNodeNames(const std::string& name, size_t count) const {
  return keysAfter(members_, name, count);
}

std::vector<std::string> RoutingTable::nodeNamesAfter(const std::string& name, size_t count) const {
  count = std::min(count, members_.size() - members_.count(name));
  std::vector<std::string> names;
  for (auto next = members_.upper_bound(name); names.size() < count; ++next) {
    if (next == members_.end()) next = members_.begin();
    names.push_back(next->first);
  }
  return names;
}

size_t RoutingTable::size() const {
  return members_.size() + pods_.size() + serviceRanges_.size() + addresses_.size() +
         recordedAddresses_.size() + controlPlaneAddresses_.size() + podRanges_.size() +
         hostnames_.size() + hostPorts_.size() + hostNetworkPods_.size() + strayAddresses_.size() +
         strayPods_.size() + lateRanges_.size() + changedHostnames_.size();
}

const RoutingTable::Member& RoutingTable::member(const std::string& name) const {
  static const Member kNobody;
  const auto found = members_.find(name);
  return found != members_.end() ? found->second : kNobody;
}

bool RoutingTable::isServiceAddress(const Ip& address) const {
  return anyContains(policy_.serviceRanges, address) ||
         std::ranges::any_of(serviceRanges_,
                             [&](const auto& entry) { return anyContains(entry.second, address); });
}

bool RoutingTable::mayBePod(const Ip& address) const {
  return policy_.podRanges.empty() || anyContains(policy_.podRanges, address);
}

}  // namespace postern::routing
