#include "agent/dial_rules.h"

#include <algorithm>

#include "base/text.h"
#include "tunnel/dialer.h"

namespace postern::agent {
namespace {

using tunnel::EgressMode;

std::vector<Ip> onLoopback(const DialRules& rules, uint16_t port) {
  static const std::vector<Ip> kBoth = parseIps({"127.0.0.1", "::1"}).value();
  std::vector<Ip> addresses;
  for (const HostPort& rule : rules.allowed) {
    if (rule.port != port) continue;
    if (rule.host == tunnel::kLoopback) return kBoth;
    if (const auto address = rule.ip(); address && address->isLoopback())
      addresses.push_back(*address);
  }
  if (!rules.node.isKubeletPort(port)) return addresses;
  addresses = kBoth;
  // A kubelet may be bound to the node's address alone.
  if (port != rules.node.kubeletPort) return addresses;
  for (const Ip& address : rules.node.internalAddresses) {
    if (!address.isMachineLocal()) addresses.push_back(address);
  }
  return addresses;
}

bool clusterAllows(const DialRules& rules, const Ip& address) {
  if (rules.mode < EgressMode::Pod || address.isMachineLocal()) return false;
  const bool everything = rules.mode == EgressMode::Cluster;
  const bool own = std::ranges::count(rules.node.addresses(), address) > 0;
  if (own && everything) return true;
  if (!own && anyContains(rules.node.podRanges, address)) return true;
  if (everything && anyContains(rules.clusterRanges, address)) return true;
  return std::ranges::any_of(rules.pods, [&](const auto& entry) {
    const kube::Pod& pod = entry.second;
    return own ? pod.isOnHostNetwork : std::ranges::count(pod.addresses, address) > 0;
  });
}

}  // namespace

Result<std::vector<Ip>> DialRules::permit(const HostPort& target) const {
  if (target.host == tunnel::kLoopback) {
    auto addresses = onLoopback(*this, target.port);
    if (!addresses.empty()) return addresses;
    return fail(Fault::Forbidden,
                "its agent does not allow port {0}; start the agent with --allow 127.0.0.1:{0}",
                target.port);
  }
  const auto address = target.ip();
  if (address && (std::ranges::count(allowed, target) > 0 || clusterAllows(*this, *address))) {
    return std::vector{*address};
  }
  return fail(Fault::Forbidden,
              "its agent does not allow {}, which is not one of its pods and not in --allow",
              target.text());
}

bool DialRules::dependsOnCluster(const HostPort& target) const {
  const auto address = target.ip();
  return mode >= EgressMode::Pod && address && !address->isMachineLocal();
}

Result<HostPort> parseAllowed(const std::string& text) {
  const bool portAlone = parseNumber<uint16_t>(text).has_value();
  TRY_ASSIGN(HostPort rule,
             HostPort::parse(portAlone ? fmt::format("{}:{}", tunnel::kLoopback, text) : text));
  if (rule.port != 0 && (rule.ip() || rule.host == tunnel::kLoopback)) return rule;
  return fail(Fault::Invalid, "\"{}\" must be an address or localhost, with a port above 0", text);
}

}  // namespace postern::agent
