#pragma once

#include "tenant/sync/context.h"

namespace postern::tenant::sync {

// Makes the Secret with the pod's tokens, if it needs one and has none.
Task<Result<>> provideTokens(Context& context, const json::Value& pod);

// Refreshes such a Secret in time, and removes it once its pod is gone.
Task<Result<>> reconcileTokens(Context& context, ObjectName secret);

}  // namespace postern::tenant::sync
