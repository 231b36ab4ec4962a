#pragma once

#include <string_view>

#include "base/json.h"

// A change of a running pod's resources. The host may have changed those of the copy, so the copy
// remembers what it was given, and only what the tenant has changed since goes down.
namespace postern::tenant::sync {

bool remembersResources(const json::Value& copy);
void rememberResources(const json::Value& pod, json::Value& copy);
bool isResized(const json::Value& pod, const json::Value& copy);
// Gives the copy what has changed since then.
void applyResize(const json::Value& pod, json::Value& copy);

bool isResizeCondition(const json::Value& condition);
// Says in a pod's status, as a kubelet would, that the resize will not happen.
void markResizeInfeasible(json::Value& pod, std::string_view why);

}  // namespace postern::tenant::sync
