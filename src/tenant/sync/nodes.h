#pragma once

#include "tenant/sync/context.h"

namespace postern::tenant::sync {

// Shows the tenant a made-up Node for each of the host's that runs one of its pods. With kubelet
// metrics, its address is that of a Service which leads to the proxy.
Task<Result<>> reconcileNode(Context& context, std::string name);

}  // namespace postern::tenant::sync
