#include "tenant/isolation.h"

#include <algorithm>
#include <set>

#include "base/json_edit.h"
#include "kube/ip_block.h"
#include "tenant/owned_objects.h"

namespace postern::tenant {
namespace {

// Of IPv6, only global unicast.
std::vector<Cidr> internet() { return parseCidrs({"0.0.0.0/0", "2000::/3"}).value(); }

// Private, shared, link-local and reserved. The single address is Azure's service for its machines.
std::vector<Cidr> notInternet() {
  return parseCidrs({"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32",
                     "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
                     "198.18.0.0/15", "224.0.0.0/3"})
      .value();
}

bool anyCovers(const std::vector<Cidr>& ranges, const Cidr& inner) {
  return std::ranges::any_of(ranges, [&](const Cidr& outer) {
    return outer.bits() <= inner.bits() && outer.contains(inner.network());
  });
}

json::Value workloadPods(const TenantSpec& tenantSpec) {
  json::Value peer;
  json::put(peer, "/namespaceSelector/matchLabels",
            kube::toJson({{std::string(kWorkloadsLabel), tenantSpec.name}}));
  return peer;
}

json::Value controlPods(const TenantSpec& tenantSpec, std::string_view component = {}) {
  json::Value peer;
  json::put(peer, "/namespaceSelector/matchLabels",
            kube::toJson({{"kubernetes.io/metadata.name", tenantSpec.controlNamespace}}));
  if (component.empty()) return peer;
  json::put(peer, "/podSelector/matchLabels",
            kube::toJson({{std::string(kComponentLabel), std::string(component)}}));
  return peer;
}

json::Value tcpPort(uint16_t port) {
  return json::filledIn(R"([{"protocol": "TCP", "port": "$PORT"}])", {{"PORT", port}});
}

json::Value dnsPorts(uint16_t port) {
  return json::filledIn(R"([{"protocol": "UDP", "port": "$PORT"},
                            {"protocol": "TCP", "port": "$PORT"}])",
                        {{"PORT", port}});
}

// All that it is not told to allow is refused. A null peer stands for anyone; null ports, for all.
class PolicyWriter {
 public:
  void allowFrom(json::Value peer, json::Value ports = {}) {
    ingress_.push_back(ruleOf("from", std::move(peer), std::move(ports)));
  }
  void allowTo(json::Value peer, json::Value ports = {}) {
    egress_.push_back(ruleOf("to", std::move(peer), std::move(ports)));
  }
  void allowToAddress(const HostPort& address) {
    if (const auto ip = address.ip())
      allowTo(kube::ipBlock(kube::rangeOfOne(*ip)), tcpPort(address.port));
  }
  void allowToRanges(const std::vector<std::string>& texts) {
    const std::vector<Cidr> ranges = parseCidrs(texts).value();
    for (const Cidr& range : ranges) allowTo(kube::ipBlock(range));
  }

  // Where the tenant's pods and its control plane may both go.
  void allowToTenantsWorld(const TenantSpec& tenantSpec) {
    allowTo(workloadPods(tenantSpec));
    if (const auto outside = HostPort::parse(tenantSpec.advertised)) allowToAddress(*outside);
    allowToRanges(tenantSpec.allowedRanges);

    std::vector<Cidr> denied = notInternet();
    for (const auto* texts : {&tenantSpec.deniedRanges, &tenantSpec.serviceRanges})
      std::ranges::move(parseCidrs(*texts).value(), std::back_inserter(denied));
    for (const Cidr& whole : internet()) {
      if (anyCovers(denied, whole)) continue;
      std::set<Cidr> except;
      for (const Cidr& range : denied) {
        if (whole.contains(range.network())) except.insert(range);
      }
      allowTo(kube::ipBlock(whole, textsOf(except)));
    }
  }

  [[nodiscard]] json::Value policy() const {
    return json::filledIn(R"({"spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"],
                                       "ingress": "$IN", "egress": "$OUT"}})",
                          {{"IN", ingress_}, {"OUT", egress_}});
  }

 private:
  static json::Value ruleOf(std::string_view direction, json::Value peer, json::Value ports) {
    json::Object rule;
    if (!peer.is_null()) rule[direction].emplace_array().push_back(std::move(peer));
    if (!ports.is_null()) rule["ports"] = std::move(ports);
    return rule;
  }

  json::Array ingress_;
  json::Array egress_;
};

}  // namespace

bool looksPublic(const Cidr& range) {
  return anyCovers(internet(), range) && !anyCovers(notInternet(), range);
}

json::Value workloadPolicy(const TenantSpec& tenantSpec) {
  PolicyWriter writer;
  writer.allowFrom(workloadPods(tenantSpec));
  writer.allowFrom(controlPods(tenantSpec, kControlPlaneComponent));
  if (const auto outside = HostPort::parse(tenantSpec.advertised))
    writer.allowFrom(kube::ipBlock(kube::rangeOfOne(outside->ip().value_or(Ip()))));
  writer.allowTo(controlPods(tenantSpec, kControlPlaneComponent), tcpPort(kProxyPort));
  writer.allowTo(controlPods(tenantSpec, kDnsComponent), dnsPorts(kDnsPort));
  writer.allowToTenantsWorld(tenantSpec);
  return writer.policy();
}

json::Value controlPolicy(const TenantSpec& tenantSpec,
                          const std::vector<HostPort>& hostApiServers) {
  PolicyWriter writer;
  writer.allowFrom({}, tcpPort(kProxyPort));
  writer.allowFrom(workloadPods(tenantSpec), dnsPorts(kDnsPort));
  writer.allowFrom(controlPods(tenantSpec), dnsPorts(kDnsPort));
  writer.allowTo(controlPods(tenantSpec));
  // A resolver may be a pod, a cache on the node or the site's own.
  writer.allowTo({}, dnsPorts(53));
  for (const HostPort& server : hostApiServers) writer.allowToAddress(server);
  for (const std::string& text : tenantSpec.controlRanges) {
    const auto [range, port] = parseRangeAndPort(text).value();
    writer.allowTo(kube::ipBlock(range), tcpPort(port));
  }
  writer.allowToTenantsWorld(tenantSpec);
  return writer.policy();
}

}  // namespace postern::tenant
