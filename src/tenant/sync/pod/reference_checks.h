#pragma once

#include "tenant/sync/context.h"

// The host knows only names, so each that a pod refers to must lead to its own namespace's object,
// or to nothing.
namespace postern::tenant::sync {

// Succeeds once the pod may go down. From then on, no other namespace gets those names.
Task<Result<>> secureReferences(Context& context, const json::Value& pod);

// Fails if an object that is not the tenant's has since taken one of them.
Result<> checkNoIntruder(Context& context, const json::Value& pod);

}  // namespace postern::tenant::sync
