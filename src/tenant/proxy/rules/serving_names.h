#pragma once

#include <map>
#include <optional>

#include "net/pki/certificate.h"
#include "tenant/names.h"

namespace postern::tenant::proxy {

// Each with its kubelet's Service address, if it has one.
using NodeAddresses = std::map<std::string, std::optional<Ip>>;

// All that clients may call the proxy. `apiService` is the host's, and may be null.
pki::Subject servingSubject(const tenant::TenantSpec& tenantSpec,
                            std::vector<std::string> moreHosts, const json::Value& apiService,
                            const NodeAddresses& nodes);

// The node whose kubelet a request's Host header names, or nothing. An empty name is that of a
// node that the tenant does not see.
std::optional<std::string> kubeletAt(std::string_view authority,
                                     const tenant::TenantSpec& tenantSpec,
                                     const NodeAddresses& nodes);

}  // namespace postern::tenant::proxy
