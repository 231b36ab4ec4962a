#pragma once

#include "kube/api.h"

namespace postern::tenant::proxy {

// Keeps, in the tenant, the role by which its DNS server reads Services. For ever.
Task<> keepDnsRole(kube::Api& api);

}  // namespace postern::tenant::proxy
