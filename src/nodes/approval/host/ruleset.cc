#include "nodes/approval/host/ruleset.h"

#include "base/text.h"

namespace postern::host {
namespace {

// The rules are the same on every host. Only the sets differ.
constexpr std::string_view kChains = R"(
  # Before DNAT, where a NodePort and a Service's address can still be seen.
  chain prerouting {
    type filter hook prerouting priority -150; policy accept;
    jump always_passes
    fib daddr type local tcp dport @closed_tcp drop
    jump screen_pods
    fib daddr type local goto to_host
  }

  # After it, for a Service that leads to this host or to a peer.
  chain input {
    type filter hook input priority -10; policy accept;
    jump always_passes
    tcp dport @closed_tcp drop
    jump screen_pods
    goto to_host
  }

  chain forward {
    type filter hook forward priority -10; policy accept;
    jump always_passes
    jump screen_pods
  }

  # Only the opening of a flow is judged. TCP's is told by its flags, since a connection may be
  # older than its tracking.
  chain always_passes {
    iifname "lo" accept
    tcp flags & (syn | ack) != syn accept
    meta l4proto != tcp ct state established,related accept
    icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept
  }

  chain screen_pods {
    ip saddr @pods4 goto from_pod
    ip6 saddr @pods6 goto from_pod
  }

  chain from_pod {
    ip saddr @trusted4 jump from_trusted_pod
    ip6 saddr @trusted6 jump from_trusted_pod
    ip daddr @dns4 meta l4proto { tcp, udp } th dport 53 accept
    ip6 daddr @dns6 meta l4proto { tcp, udp } th dport 53 accept
    fib daddr type local drop
    ip daddr @peers4 drop
    ip6 daddr @peers6 drop
    ip daddr @closed4 drop
    ip6 daddr @closed6 drop
  }

  chain from_trusted_pod {
    tcp dport @trusted_tcp accept
    udp dport @trusted_udp accept
  }

  chain to_host {
    ip saddr @pods4 drop
    ip6 saddr @pods6 drop
    ip saddr != @peers4 udp dport @peer_udp drop
    ip6 saddr != @peers6 udp dport @peer_udp drop
    ip saddr != @peers4 tcp dport @peer_tcp drop
    ip6 saddr != @peers6 tcp dport @peer_tcp drop
    ip saddr != @controllers4 tcp dport @controller_tcp drop
    ip6 saddr != @controllers6 tcp dport @controller_tcp drop
    # A pod has a link-local address too, even in an IPv4 cluster. Its link tells it apart.
    meta l4proto ipv6-icmp accept
    udp sport 547 udp dport 546 accept
    ip6 saddr @pods_link_local meta iifkind "bridge" drop
    ip6 saddr @pods_link_local meta iifkind "veth" drop
  }
}
)";

constexpr std::string_view kLinkLocal6 = "fe80::/10";

std::string declareSet(std::string_view name, std::string_view type,
                       const std::vector<std::string>& elements) {
  std::string text = fmt::format("  set {} {{ type {};", name, type);
  if (!elements.empty()) text += " elements = { " + joinWith(elements, ", ") + " };";
  return text + " }\n";
}

// NAME4 and NAME6. A set with no ranges is a hash table, which suits thousands of peers.
std::string declareAddresses(const std::string& name, const std::vector<Cidr>& ranges) {
  std::string text;
  for (const char family : {'4', '6'}) {
    std::vector<std::string> elements;
    bool hasRanges = false;
    for (const Cidr& range : ranges) {
      if (range.network().isV4() != (family == '4')) continue;
      hasRanges |= elements.emplace_back(shortText(range)).contains('/');
    }
    const std::string type =
        fmt::format("ipv{}_addr{}", family, hasRanges ? "; flags interval" : "");
    text += declareSet(name + family, type, elements);
  }
  return text;
}

std::string declarePorts(std::string_view name, const std::vector<uint16_t>& ports) {
  std::vector<std::string> elements;
  elements.reserve(ports.size());
  for (const uint16_t port : ports) elements.push_back(std::to_string(port));
  return declareSet(name, "inet_service", elements);
}

std::vector<Cidr> unionOf(std::vector<Cidr> some, const std::vector<Cidr>& others) {
  some.insert(some.end(), others.begin(), others.end());
  return withoutOverlaps(std::move(some));
}

}  // namespace

std::string rulesetFor(const FirewallRules& rules) {
  const std::string linkLocal6(kLinkLocal6);
  const std::vector<Cidr> linkLocal = parseCidrs({"169.254.0.0/16", linkLocal6}).value();
  std::string text = "# Written by `postern node firewall`, which replaces any edit.\n";
  text += kTableRemoval;
  text += "table inet postern {\n";
  text += declareAddresses("peers", unionOf(rules.peers, rules.controllers));
  text += declareAddresses("controllers", rules.controllers);
  text += declareAddresses("pods", rules.podRanges);
  text += declareSet("pods_link_local", "ipv6_addr; flags interval",
                     std::vector(rules.podRanges.empty() ? 0U : 1U, linkLocal6));
  text += declareAddresses("closed", unionOf(rules.closedToPods, linkLocal));
  text += declareAddresses("dns", rules.dnsServers);
  text += declareAddresses("trusted", rules.trustedPods);
  text += declarePorts("trusted_tcp", rules.trustedTcpPorts);
  text += declarePorts("trusted_udp", rules.trustedUdpPorts);
  text += declarePorts("peer_udp", rules.peerUdpPorts);
  text += declarePorts("peer_tcp", rules.peerTcpPorts);
  text += declarePorts("controller_tcp", rules.controllerTcpPorts);
  text += declarePorts("closed_tcp", rules.closedTcpPorts);
  return text.append(kChains);
}

std::string firewallUnit() {
  return fmt::format(R"([Unit]
Description=Postern's host firewall
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target kubelet.service k3s.service k3s-agent.service
After=local-fs.target nftables.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft -f {0}
ExecReload=nft -f {0}

[Install]
WantedBy=multi-user.target
)",
                     kRulesetPath);
}

std::string nftablesDropIn() {
  return fmt::format(
      "[Service]\nExecStartPost=-nft -f {0}\nExecReload=-nft -f {0}\nExecStopPost=-nft -f {0}\n",
      kRulesetPath);
}

}  // namespace postern::host
