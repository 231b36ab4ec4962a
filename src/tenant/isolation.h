#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/address.h"
#include "tenant/tenant_spec.h"

// The NetworkPolicies around a tenant, each as an object that holds only its spec.
namespace postern::tenant {

// The chart's pods have this label, and listen on these ports.
constexpr std::string_view kComponentLabel = "app.kubernetes.io/component";
constexpr std::string_view kControlPlaneComponent = "control-plane";
constexpr std::string_view kDnsComponent = "dns";
constexpr uint16_t kProxyPort = 8443;
constexpr uint16_t kDnsPort = 1053;

// On a pod's copy that the tenant's own policies select: "Ingress", "Egress" or "Both". Policies
// add up, so in those directions the fence allows it nothing, and the tenant's say what passes.
constexpr std::string_view kIsolatedLabel = "postern/isolated";

// An ipBlock.
struct AddressBlock {
  [[nodiscard]] bool contains(const Ip& address) const;
  // Nothing if they have no address in common.
  [[nodiscard]] std::optional<AddressBlock> within(const AddressBlock& other) const;
  [[nodiscard]] json::Value toPeer() const;

  Cidr range;
  std::vector<Cidr> except;
};

// The most that a tenant's pods may exchange traffic with.
struct Fence {
  explicit Fence(const TenantSpec& tenantSpec);

  // Rules that allow all of it.
  [[nodiscard]] json::Array ingressRules() const;
  [[nodiscard]] json::Array egressRules() const;

  json::Value ownPods;       // A peer.
  json::Array controlPlane;  // Peers, which may call the pods.
  json::Array toApi;         // Rules.
  json::Value toDns;         // A rule.
  std::vector<AddressBlock> destinations;
  std::vector<AddressBlock> sources;
  std::vector<std::string> sourceNamespaces;  // The host's.
};

// The peer that is all pods in a namespace of the host.
json::Value podsInNamespace(const std::string& name);

// Whether the policies would take it for a part of the internet, unless it is denied.
bool looksPublic(const Cidr& range);

// With their names. Write them in this order, so that no pod is ever without a fence.
std::vector<std::pair<std::string, json::Value>> workloadPolicies(const TenantSpec& tenantSpec);
// A tenant decides much of what its API server dials: its webhooks and aggregated APIs.
// So the control plane reaches little more than the tenant's pods do.
json::Value controlPolicy(const TenantSpec& tenantSpec,
                          const std::vector<HostPort>& hostApiServers);

}  // namespace postern::tenant
