#pragma once

#include "tenant/sync/context.h"

// What the host's scheduler, kubelets and controllers say about a copy is said of its object too.
namespace postern::tenant::sync {

void noteHostEvent(Context& context, const json::Value& event);
Task<Result<>> reconcileEvent(Context& context, ObjectName onHost);

}  // namespace postern::tenant::sync
