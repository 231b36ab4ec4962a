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

json::Value controlPods(const TenantSpec& tenantSpec, std::string_view component = {}) {
  json::Value peer = podsInNamespace(tenantSpec.controlNamespace);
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

// A null peer stands for anyone; null ports, for all.
json::Value ruleOf(std::string_view direction, json::Value peer, json::Value ports = {}) {
  json::Object rule;
  if (!peer.is_null()) rule[direction].emplace_array().push_back(std::move(peer));
  if (!ports.is_null()) rule["ports"] = std::move(ports);
  return rule;
}

void addRuleTo(const HostPort& address, json::Array& rules) {
  if (const auto ip = address.ip())
    rules.push_back(ruleOf("to", kube::ipBlock(kube::rangeOfOne(*ip)), tcpPort(address.port)));
}

std::vector<AddressBlock> destinationsOf(const TenantSpec& tenantSpec) {
  std::vector<AddressBlock> blocks;
  const std::vector<Cidr> allowed = parseCidrs(tenantSpec.allowedRanges).value();
  blocks.reserve(allowed.size());
  for (const Cidr& range : allowed) blocks.push_back({range});
  std::vector<Cidr> denied = notInternet();
  for (const auto* texts : {&tenantSpec.deniedRanges, &tenantSpec.serviceRanges})
    std::ranges::move(parseCidrs(*texts).value(), std::back_inserter(denied));
  for (const Cidr& whole : internet()) {
    if (const auto block = AddressBlock{whole}.within({whole, denied})) blocks.push_back(*block);
  }
  return blocks;
}

// All that its rules do not allow is refused.
json::Value policyOf(json::Value podSelector, json::Array ingress, json::Array egress) {
  json::Value policy =
      json::filledIn(R"({"spec": {"podSelector": "$PODS", "policyTypes": ["Ingress", "Egress"]}})",
                     {{"PODS", std::move(podSelector)}});
  if (!ingress.empty()) json::put(policy, "/spec/ingress", std::move(ingress));
  if (!egress.empty()) json::put(policy, "/spec/egress", std::move(egress));
  return policy;
}

}  // namespace

bool AddressBlock::contains(const Ip& address) const {
  return range.contains(address) && !anyContains(except, address);
}

std::optional<AddressBlock> AddressBlock::within(const AddressBlock& other) const {
  const Cidr& inner = range.bits() >= other.range.bits() ? range : other.range;
  if (!anyCovers({range}, inner) || !anyCovers({other.range}, inner)) return std::nullopt;
  if (anyCovers(except, inner) || anyCovers(other.except, inner)) return std::nullopt;
  std::set<Cidr> holes;
  for (const auto* ranges : {&except, &other.except}) {
    std::ranges::copy_if(*ranges, std::inserter(holes, holes.end()),
                         [&](const Cidr& hole) { return anyCovers({inner}, hole); });
  }
  return AddressBlock{inner, {holes.begin(), holes.end()}};
}

json::Value AddressBlock::toPeer() const { return kube::ipBlock(range, textsOf(except)); }

Fence::Fence(const TenantSpec& tenantSpec)
    : toDns(ruleOf("to", controlPods(tenantSpec, kDnsComponent), dnsPorts(kDnsPort))),
      destinations(destinationsOf(tenantSpec)) {
  json::put(ownPods, "/namespaceSelector/matchLabels",
            kube::toJson({{std::string(kWorkloadsLabel), tenantSpec.name}}));
  controlPlane.push_back(controlPods(tenantSpec, kControlPlaneComponent));
  toApi.push_back(ruleOf("to", controlPlane.front(), tcpPort(kProxyPort)));
  if (const auto outside = HostPort::parse(tenantSpec.advertised)) {
    controlPlane.push_back(kube::ipBlock(kube::rangeOfOne(outside->ip().value_or(Ip()))));
    addRuleTo(*outside, toApi);
  }
  for (const std::string& source : tenantSpec.ingressSources) {
    if (const auto range = Cidr::parse(source)) {
      sources.push_back({*range});
    } else {
      sourceNamespaces.push_back(source);
    }
  }
}

json::Array Fence::ingressRules() const {
  json::Array rules(1, ruleOf("from", ownPods));
  for (const json::Value& peer : controlPlane) rules.push_back(ruleOf("from", peer));
  for (const AddressBlock& block : sources) rules.push_back(ruleOf("from", block.toPeer()));
  for (const std::string& name : sourceNamespaces)
    rules.push_back(ruleOf("from", podsInNamespace(name)));
  return rules;
}

json::Array Fence::egressRules() const {
  json::Array rules = toApi;
  rules.push_back(toDns);
  rules.push_back(ruleOf("to", ownPods));
  for (const AddressBlock& block : destinations) rules.push_back(ruleOf("to", block.toPeer()));
  return rules;
}

json::Value podsInNamespace(const std::string& name) {
  json::Value peer;
  json::put(peer, "/namespaceSelector/matchLabels",
            kube::toJson({{"kubernetes.io/metadata.name", name}}));
  return peer;
}

bool looksPublic(const Cidr& range) {
  return anyCovers(internet(), range) && !anyCovers(notInternet(), range);
}

std::vector<std::pair<std::string, json::Value>> workloadPolicies(const TenantSpec& tenantSpec) {
  const Fence fence(tenantSpec);
  const std::string name(kIsolationPolicy);
  const json::Value all = json::Object();
  // Without the rights to copy policies, no pod is ever labelled.
  if (!tenantSpec.hasAllRights())
    return {std::pair(name, policyOf(all, fence.ingressRules(), fence.egressRules()))};
  const auto isolatedFor = [](std::string_view direction) -> json::Value {
    return json::Object{{"matchLabels", json::Object{{kIsolatedLabel, direction}}}};
  };
  const json::Value unlabelled =
      json::filledIn(R"({"matchExpressions": [{"key": "$KEY", "operator": "DoesNotExist"}]})",
                     {{"KEY", kIsolatedLabel}});
  return {{name + "-default", policyOf(all, {}, {})},
          {name + "-ingress", policyOf(isolatedFor("Egress"), fence.ingressRules(), {})},
          {name + "-egress", policyOf(isolatedFor("Ingress"), {}, fence.egressRules())},
          {name, policyOf(unlabelled, fence.ingressRules(), fence.egressRules())}};
}

json::Value controlPolicy(const TenantSpec& tenantSpec,
                          const std::vector<HostPort>& hostApiServers) {
  const Fence fence(tenantSpec);
  json::Array ingress(1, ruleOf("from", {}, tcpPort(kProxyPort)));
  ingress.push_back(ruleOf("from", fence.ownPods, dnsPorts(kDnsPort)));
  ingress.push_back(ruleOf("from", controlPods(tenantSpec), dnsPorts(kDnsPort)));
  json::Array egress = fence.egressRules();
  egress.push_back(ruleOf("to", controlPods(tenantSpec)));
  // A resolver may be a pod, a cache on the node or the site's own.
  egress.push_back(ruleOf("to", {}, dnsPorts(53)));
  for (const HostPort& server : hostApiServers) addRuleTo(server, egress);
  for (const std::string& text : tenantSpec.controlRanges) {
    const auto [range, port] = parseRangeAndPort(text).value();
    egress.push_back(ruleOf("to", kube::ipBlock(range), tcpPort(port)));
  }
  return policyOf(json::Object(), std::move(ingress), std::move(egress));
}

}  // namespace postern::tenant
