#include "tenant/setup/allowances.h"

#include <algorithm>
#include <iterator>

#include "base/encoding.h"
#include "base/text.h"
#include "tenant/host_names.h"
#include "tenant/names.h"
#include "tenant/quota.h"

namespace postern::tenant {
namespace {

// So that one tenant cannot keep the next from running.
constexpr int64_t kSharesOfHost = 4;

// A node port or a load balancer is of use only with --allow-ingress, so there are none.
Task<Result<kube::Labels>> defaultQuota(kube::Api& host) {
  Amounts allocatable;
  const auto add = [&](const json::Value& node) {
    for (const auto& [resource, quantity] : kube::labelsAt(node, "/status/allocatable"))
      allocatable[resource] += amountOf(resource, quantity);
  };
  const auto listed = co_await kube::forEachObject(host, kube::kNodes.pathIn(""), "", add);
  if (!listed) co_return listed.error().within("reading the host's capacity");
  kube::Labels quota{{"pods", "50"},
                     {"requests.cpu", "2"},
                     {"requests.memory", "4Gi"},
                     {"requests.storage", "100Gi"},
                     {"persistentvolumeclaims", "20"},
                     {"services", "100"},
                     {"services.loadbalancers", "0"},
                     {"services.nodeports", "0"}};
  for (const auto& [key, resource, step] : {std::tuple("pods", "pods", 1),
                                            {"requests.cpu", "cpu", 10},
                                            {"requests.memory", "memory", 1 << 20}}) {
    if (const int64_t share = allocatable[resource] / kSharesOfHost / step * step; share > 0)
      quota[key] = formatAmount(resource, share);
  }
  co_return quota;
}

// "none" drops the defaults, and "default" is only for asking for them.
void putUnder(const kube::Labels& defaults, std::vector<std::string>& entries) {
  std::erase(entries, "default");
  if (std::erase(entries, "none") > 0) return;
  for (const auto& [resource, quantity] : defaults) {
    const auto isGiven = [&](const std::string& one) { return one.starts_with(resource + "="); };
    if (std::ranges::none_of(entries, isGiven))
      entries.push_back(fmt::format("{}={}", resource, quantity));
  }
  std::ranges::sort(entries);
}

Task<Result<std::string>> resolveKind(kube::Api& host, std::string given, bool isNamespaced) {
  const std::vector<std::string_view> parts = splitAt(given, '/');
  if (parts.size() > 2) co_return given;
  const auto resource = cut(parts.at(0), ".");
  if (!resource) co_return fail(Fault::Invalid, "give PLURAL.GROUP, as `kubectl get crd` shows it");
  const std::string group = "/apis/" + percentEncode(resource->second);
  CO_TRY_ASSIGN(const json::Value versions, co_await host.get(group));
  std::vector<std::string> tried{json::text(versions, "/preferredVersion/version")};
  for (const json::Value& one : json::items(versions, "/versions"))
    tried.push_back(json::text(one, "/version"));
  if (parts.size() == 2) tried = {std::string(parts[1])};
  for (const std::string& version : tried) {
    CO_TRY_ASSIGN(const json::Value list, co_await host.get(group + "/" + percentEncode(version)));
    for (const json::Value& one : json::items(list, "/resources")) {
      if (json::text(one, "/name") != resource->first) continue;
      if (json::flag(one, "/namespaced") == isNamespaced)
        co_return fmt::format("{}/{}/{}", parts[0], version, json::text(one, "/kind"));
      co_return fail(Fault::Invalid, "{}",
                     isNamespaced ? "only a kind that has namespaces can be copied to the host"
                                  : "only a kind that has no namespaces can be imported");
    }
  }
  co_return fail(Fault::NotFound, "the host has no such resource");
}

std::vector<std::string> hostsOfIngress(const json::Value& ingress) {
  std::vector<std::string> hosts;
  for (const json::Value& rule : json::items(ingress, "/spec/rules"))
    hosts.push_back(json::text(rule, "/host"));
  for (const json::Value& tls : json::items(ingress, "/spec/tls"))
    std::ranges::move(json::texts(tls, "/hosts"), std::back_inserter(hosts));
  return hosts;
}

Result<> checkNoOverlap(const TenantSpec& tenantSpec, std::string_view other,
                        std::string_view theirs) {
  for (const std::string& own : tenantSpec.ingressHosts) {
    if (other == tenantSpec.name || (!coversHost(theirs, own) && !coversHost(own, theirs)))
      continue;
    return fail(Fault::Conflict, "--ingress-host: {} overlaps {}, which is tenant {}'s", own,
                printable(theirs, 253), other);
  }
  return {};
}

}  // namespace

Task<Result<>> completeAmounts(kube::Api& host, TenantSpec& tenantSpec,
                               const std::set<std::string>& givenOptions, bool isNew) {
  if (isNew || givenOptions.contains("quota")) {
    CO_TRY_ASSIGN(const kube::Labels quota, co_await defaultQuota(host));
    putUnder(quota, tenantSpec.quota);
  }
  // The host refuses a container that lacks a request which the quota counts.
  const bool needsRequests = tenantSpec.defaultRequests.empty() && !tenantSpec.quota.empty();
  if (isNew || needsRequests || givenOptions.contains("default-requests"))
    putUnder({{"cpu", "10m"}, {"memory", "32Mi"}}, tenantSpec.defaultRequests);
  if (isNew || givenOptions.contains("default-limits"))
    putUnder({{"cpu", "1"}, {"memory", "1Gi"}}, tenantSpec.defaultLimits);
  co_return {};
}

Task<Result<>> resolveKinds(kube::Api& host, TenantSpec& tenantSpec) {
  for (auto* kinds : {&tenantSpec.syncedKinds, &tenantSpec.importedKinds}) {
    const bool goesDown = kinds == &tenantSpec.syncedKinds;
    for (std::string& kind : *kinds) {
      const auto resolved = co_await resolveKind(host, kind, goesDown);
      if (!resolved) {
        co_return resolved.error().within("--{}-kind {}", goesDown ? "sync" : "import",
                                          printable(kind, 80));
      }
      kind = *resolved;
    }
  }
  co_return {};
}

Task<Result<>> checkHostNamesAreFree(kube::Api& host, const TenantSpec& tenantSpec) {
  if (tenantSpec.ingressHosts.empty()) co_return {};
  CO_TRY_ASSIGN(
      const json::Array all,
      co_await kube::listObjects(host, kube::kNamespaces.pathIn(""), std::string(kOwnedByLabel)));
  for (const json::Value& home : all) {
    const std::string listed = kube::annotationOf(home, kIngressHostsAnnotation);
    for (const std::string_view theirs : splitList(listed))
      CO_TRY(checkNoOverlap(tenantSpec, kube::labelOf(home, kOwnedByLabel), theirs));
  }
  // A syncer goes by its old list until it is restarted.
  CO_TRY_ASSIGN(
      const json::Array copies,
      co_await kube::listObjects(host, kube::kIngresses.pathIn(""), std::string(kTenantLabel)));
  for (const json::Value& copy : copies) {
    for (const std::string& theirs : hostsOfIngress(copy))
      CO_TRY(checkNoOverlap(tenantSpec, kube::labelOf(copy, kTenantLabel), theirs));
  }
  co_return {};
}

Task<Result<>> removeLapsedIngresses(kube::Api& host, const TenantSpec& tenantSpec,
                                     std::string inNamespace) {
  const auto isAllowed = [&](const std::string& name) {
    return mayServeHost(tenantSpec.ingressHosts, name);
  };
  CO_TRY_ASSIGN(const json::Array copies,
                co_await kube::listObjects(host, kube::kIngresses.pathIn(inNamespace),
                                           fmt::format("{}={}", kTenantLabel, tenantSpec.name)));
  for (const json::Value& copy : copies) {
    if (std::ranges::all_of(hostsOfIngress(copy), isAllowed)) continue;
    const auto removed =
        co_await host.call("DELETE", kube::kIngresses.pathOf(kube::nameOf(copy)), json::Object());
    if (!removed && removed.error().fault != Fault::NotFound) co_return fail(removed.error());
  }
  co_return {};
}

}  // namespace postern::tenant
