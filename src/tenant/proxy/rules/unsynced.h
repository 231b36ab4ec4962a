#pragma once

#include "kube/request_info.h"

namespace postern::tenant::proxy {

// The warning for a write that the tenant's API server accepts and the host never hears of, or
// nothing.
std::string unsyncedWarning(const kube::RequestInfo& info);

}  // namespace postern::tenant::proxy
