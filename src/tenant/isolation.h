#pragma once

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

// Whether the policies would take it for a part of the internet, unless it is denied.
bool looksPublic(const Cidr& range);

json::Value workloadPolicy(const TenantSpec& tenantSpec);
// A tenant decides much of what its API server dials: its webhooks and aggregated APIs.
// So the control plane reaches little more than the tenant's pods do.
json::Value controlPolicy(const TenantSpec& tenantSpec,
                          const std::vector<HostPort>& hostApiServers);

}  // namespace postern::tenant
