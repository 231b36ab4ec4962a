#include "tenant/proxy/rules/serving_names.h"

#include <set>

#include "base/text.h"
#include "tenant/sync/syncer.h"

namespace postern::tenant::proxy {
namespace {

void addHostsOf(const json::Value& service, std::vector<std::string>& hosts) {
  for (const std::string_view pointer : {"/spec/clusterIPs", "/spec/externalIPs"})
    std::ranges::move(json::texts(service, pointer), std::back_inserter(hosts));
  for (const json::Value& ingress : json::items(service, "/status/loadBalancer/ingress")) {
    hosts.push_back(json::text(ingress, "/ip"));
    hosts.push_back(json::text(ingress, "/hostname"));
  }
}

}  // namespace

pki::Subject servingSubject(const tenant::TenantSpec& tenantSpec,
                            std::vector<std::string> moreHosts, const json::Value& apiService,
                            const NodeAddresses& nodes) {
  std::vector<std::string> hosts = std::move(moreHosts);
  const std::string service =
      fmt::format("{}.{}", tenant::kApiService, tenantSpec.controlNamespace);
  hosts.insert(hosts.end(),
               {"localhost", "127.0.0.1", "::1", "kubernetes", "kubernetes.default",
                "kubernetes.default.svc", "kubernetes.default.svc." + tenantSpec.clusterDomain,
                "*.nodes." + tenantSpec.clusterDomain, std::string(tenant::kApiService), service,
                service + ".svc"});
  hosts.insert(hosts.end(), tenantSpec.tlsSans.begin(), tenantSpec.tlsSans.end());
  if (tenantSpec.servesMetricsApi) {
    const auto [inNamespace, name] = sync::metricsService();
    hosts.push_back(fmt::format("{}.{}.svc", name, inNamespace));
  }
  if (const auto advertised = HostPort::parse(tenantSpec.advertised))
    hosts.push_back(advertised->host);
  addHostsOf(apiService, hosts);

  std::set<std::string> names;
  std::set<Ip> addresses;
  for (const std::string& host : hosts) {
    if (const auto address = Ip::parse(host)) {
      if (!address->isUnspecified()) addresses.insert(*address);
    } else if (isDnsName(host.starts_with("*.") ? host.substr(2) : host)) {
      names.insert(host);
    }
  }
  for (const auto& [node, address] : nodes) {
    if (address) addresses.insert(*address);
  }
  return {.commonName = "kube-apiserver",
          .dnsNames = {names.begin(), names.end()},
          .addresses = {addresses.begin(), addresses.end()}};
}

std::optional<std::string> kubeletAt(std::string_view authority,
                                     const tenant::TenantSpec& tenantSpec,
                                     const NodeAddresses& nodes) {
  auto called = HostPort::parse(authority);
  if (!called) called = HostPort::parse(fmt::format("{}:443", authority));
  if (!called) return std::nullopt;
  if (const auto address = called->ip()) {
    const auto found = std::ranges::find(nodes, address, &NodeAddresses::value_type::second);
    return found != nodes.end() ? std::optional(found->first) : std::nullopt;
  }
  if (called->host.ends_with('.')) called->host.pop_back();
  if (!called->host.ends_with(".nodes." + tenantSpec.clusterDomain)) return std::nullopt;
  const tenant::Names names(tenantSpec);
  for (const auto& [node, address] : nodes) {
    if (names.nodeHostName(node) == called->host) return node;
  }
  return "";
}

}  // namespace postern::tenant::proxy
