#pragma once

#include "tenant/sync/context.h"

namespace postern::tenant::sync {

// Null if it is gone.
void noteHostNode(Context& context, const ObjectName& name, const json::Value* node);

// Shows the tenant each of the host's Nodes that runs its pods, or may. With kubelet metrics, the
// address of one that does is that of a Service which leads to the proxy.
Task<Result<>> reconcileNode(Context& context, std::string name);

}  // namespace postern::tenant::sync
