#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/json.h"

// A tenant is a virtual cluster: it has its own API server, and its pods run on a host cluster.
// This folder holds what its three parts agree on: the spec, the names on the host, the rights and
// the isolation. setup/ creates a tenant, sync/ copies its objects, and proxy/ serves its API.

namespace postern::tenant {

// In a tenant's control namespace: the Services by which pods reach its proxy and its DNS, and the
// account that `tenant run` acts as.
constexpr std::string_view kApiService = "api";
constexpr std::string_view kDnsService = "dns";
constexpr std::string_view kAccount = "postern";

// In multi-namespace mode, the RoleBinding that gives that account its rights in each namespace.
constexpr std::string_view kWorkloadBinding = "postern";
// In each host namespace that holds the tenant's pods.
constexpr std::string_view kIsolationPolicy = "postern-isolation";

// The ResourceQuota and the LimitRange in each of them.
constexpr std::string_view kQuotaName = "postern";

constexpr uint16_t kKubeletPort = 10250;

// CIDR:PORT, for TCP.
Result<std::pair<Cidr, uint16_t>> parseRangeAndPort(const std::string& text);

// What `tenant init` decides about a tenant, and grants rights for. It is stored as tenant.json.
struct TenantSpec {
  // 1 is for pods, Services, claims and what pods mount. 2 adds the other kinds, and Nodes.
  static constexpr int64_t kRights = 2;

  static Result<TenantSpec> fromJson(const json::Value& stored);
  [[nodiscard]] json::Object toJson() const;
  // Names the first field that cannot be used, by the flag that sets it.
  [[nodiscard]] Result<> check() const;
  // Takes from an earlier tenant spec each option that is not among those given, by its flag's
  // name.
  void inherit(const TenantSpec& earlier, const std::set<std::string>& givenOptions);
  // Adds the host's public addresses to those that the operator has denied.
  void denyHostRanges(const std::vector<std::string>& ranges);

  // Whether `tenant init` has granted what this release's syncer uses.
  [[nodiscard]] bool hasAllRights() const { return rights >= kRights; }
  [[nodiscard]] std::optional<int32_t> priorityCeiling() const;

  std::string name;
  // Holds the control plane and its keys, and none of the tenant's pods.
  std::string controlNamespace;
  // Holds the tenant's pods. In multi-namespace mode it is only a part of their namespaces' names.
  std::string hostNamespace;
  bool isMultiNamespace = false;
  std::string clusterDomain = "cluster.local";
  std::string podSecurity = "baseline";

  // Each needs rights on the host that reach beyond the tenant's namespaces.
  bool servesKubeletMetrics = false;
  bool passesNodeChanges = false;
  bool servesMetricsApi = false;

  // The host's, which the tenant's API server shares: one range, or one of each family.
  std::vector<std::string> serviceRanges;
  // Names and addresses for the proxy's certificate, besides those that `tenant run` finds.
  std::vector<std::string> tlsSans;
  // IP:PORT of a `tenant run` outside the cluster. Empty if it runs in a pod.
  std::string advertised;
  // What the tenant's pods may reach besides the public internet, and what that does not include.
  std::vector<std::string> allowedRanges;
  std::vector<std::string> deniedRanges;
  // What its control plane may reach besides those, the tenant's pods and the host's API servers.
  // Each has a port.
  std::vector<std::string> controlRanges;
  // Those of the denied ranges that the operator did not give. Each `tenant init` finds them anew.
  std::vector<std::string> hostRanges;
  // Who else may reach the tenant's pods: ranges, and namespaces of the host.
  std::vector<std::string> ingressSources;
  // What its Ingresses may serve.
  std::vector<std::string> ingressHosts;

  // Each is RESOURCE=QUANTITY. The other two are for containers that name none.
  std::vector<std::string> quota;
  std::vector<std::string> defaultRequests;
  std::vector<std::string> defaultLimits;
  std::string maxPriority;  // If it is empty, pods have the host's default.

  // The host's classes that it may use. None stands for the default class, and "*" for all.
  std::vector<std::string> storageClasses;
  std::vector<std::string> ingressClasses;
  std::vector<std::string> runtimeClasses;
  // Each is an ExtraKind's text.
  std::vector<std::string> syncedKinds;
  std::vector<std::string> importedKinds;

  int64_t rights = kRights;
};

Result<> checkTenantName(const std::string& name);
std::string controlNamespaceOf(const std::string& tenant);

}  // namespace postern::tenant
