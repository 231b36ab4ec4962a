#pragma once

#include "kube/api.h"

namespace postern::facade {

// Keeps, in the tenant, the role by which its DNS server reads Services. For ever.
Task<> keepDnsRole(kube::Api& api);

}  // namespace postern::facade
