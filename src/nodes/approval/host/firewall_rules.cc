#include "nodes/approval/host/firewall_rules.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"

namespace postern::host {
namespace {

// Kubernetes' 5,000 nodes, each with an inner and an outer address of both families.
constexpr size_t kLongestList = 20'000;

int bitsOf(const Ip& address) { return static_cast<int>(8 * address.bytes().size()); }

Result<Cidr> parseRange(const std::string& text, bool onlyAddress) {
  if (const auto address = Ip::parse(text)) return Cidr(*address, bitsOf(*address));
  auto range = Cidr::parse(text);
  if (range && (!onlyAddress || range->bits() == bitsOf(range->network()))) return range;
  return fail(Fault::Invalid, "\"{}\" is not {}", printable(text, 80),
              onlyAddress ? "one IP address" : "an IP address or a range");
}

Result<std::vector<std::string>> entriesOf(const json::Value& list) {
  if (!list.is_array() && !list.is_null()) return fail(Fault::Invalid, "it must be a list");
  std::vector<std::string> texts;
  for (const json::Value& entry : json::items(list, "")) {
    texts.push_back(entry.is_string() ? json::text(entry, "") : json::serialize(entry));
  }
  return texts;
}

}  // namespace

std::span<const FirewallRules::List> FirewallRules::lists() {
  using Rules = FirewallRules;
  static constexpr auto kLists = std::to_array<List>({
      {"peers", "peer", "The address of each of the cluster's nodes", &Rules::peers, nullptr, true},
      {"controllers", "controller", "The address of each controller, which is also a peer",
       &Rules::controllers, nullptr, true},
      {"podRanges", "pod-range", "The pod network", &Rules::podRanges},
      {"closedToPods", "closed-to-pods",
       "What pods may not reach, besides this host, peers and link-local addresses",
       &Rules::closedToPods},
      {"dnsServers", "dns-server", "Those among them that any pod may reach on port 53",
       &Rules::dnsServers, nullptr, true},
      {"trustedPods", "trusted-pod", "Pods that may reach them all, on the trusted ports",
       &Rules::trustedPods},
      {"trustedTcpPorts", "trusted-tcp-port", "Such a port, before or after a Service's DNAT",
       nullptr, &Rules::trustedTcpPorts},
      {"trustedUdpPorts", "trusted-udp-port", "Likewise", nullptr, &Rules::trustedUdpPorts},
      {"peerUdpPorts", "peer-udp-port", "A port of this host for peers only", nullptr,
       &Rules::peerUdpPorts},
      {"peerTcpPorts", "peer-tcp-port", "Likewise", nullptr, &Rules::peerTcpPorts},
      {"controllerTcpPorts", "controller-tcp-port", "A port of this host for controllers only",
       nullptr, &Rules::controllerTcpPorts},
      {"closedTcpPorts", "closed-tcp-port", "A port or NodePort of this host for itself only",
       nullptr, &Rules::closedTcpPorts},
  });
  return kLists;
}

Result<FirewallRules> FirewallRules::from(const json::Value& document) {
  if (!document.is_object()) return fail(Fault::Invalid, "the firewall's rules must be an object");
  FirewallRules rules;
  for (const auto& entry : document.get_object()) {
    const std::string key(entry.key());
    const auto list = std::ranges::find(lists(), key, &List::key);
    if (list == lists().end()) {
      return fail(Fault::Invalid, "\"{}\" is not one of the firewall's rules", printable(key, 80));
    }
    const auto texts = entriesOf(entry.value());
    const Result<> taken = texts ? rules.set(*list, *texts) : fail(texts.error());
    if (!taken) return taken.error().within("{}", key);
  }
  return rules;
}

Result<> FirewallRules::set(const List& list, const std::vector<std::string>& texts) {
  if (texts.size() > kLongestList) {
    return fail(Fault::TooLarge, "it has more than {} entries", kLongestList);
  }
  if (list.ports != nullptr) {
    std::set<uint16_t> ports;
    for (const std::string& text : texts) {
      const uint16_t port = parseNumber<uint16_t>(text).value_or(0);
      if (port == 0) {
        return fail(Fault::Invalid, "\"{}\" is not a port from 1 to 65535", printable(text, 80));
      }
      ports.insert(port);
    }
    (this->*list.ports).assign(ports.begin(), ports.end());
    return {};
  }
  Ranges ranges;
  for (const std::string& text : texts) {
    TRY_ASSIGN(const Cidr range, parseRange(text, list.takesOnlyAddresses));
    if (range.bits() == 0 && list.ranges == &FirewallRules::podRanges) {
      return fail(Fault::Invalid, "{} would take everyone for a pod, and close SSH", range.text());
    }
    ranges.push_back(range);
  }
  this->*list.ranges = withoutOverlaps(std::move(ranges));
  return {};
}

json::Object FirewallRules::toJson() const {
  json::Object document;
  for (const List& list : lists()) {
    json::Array& entries = document[list.key].emplace_array();
    if (list.ports != nullptr) {
      for (const uint16_t port : this->*list.ports) entries.emplace_back(port);
    } else {
      for (const Cidr& range : this->*list.ranges) entries.emplace_back(shortText(range));
    }
  }
  return document;
}

std::vector<Cidr> withoutOverlaps(std::vector<Cidr> ranges) {
  // Within a family, a range sorts just before all that it covers.
  const std::set<Cidr> sorted(ranges.begin(), ranges.end());
  ranges.clear();
  for (const bool v4 : {true, false}) {
    for (const Cidr& range : sorted) {
      if (range.network().isV4() != v4) continue;
      if (ranges.empty() || !ranges.back().contains(range.network())) ranges.push_back(range);
    }
  }
  return ranges;
}

std::string shortText(const Cidr& range) {
  return range.bits() == bitsOf(range.network()) ? range.network().text() : range.text();
}

}  // namespace postern::host
