#pragma once

#include <string>

#include "tenant/sync/context.h"
#include "tenant/sync/watches.h"

// A pod takes its priority only from a class. So the host has one for each value that the tenant's
// classes have, up to the operator's ceiling.
namespace postern::tenant::sync {

void watchPriorities(Context& context, Watches& ofHost, Watches& ofTenant);
Task<Result<>> reconcilePriority(Context& context, std::string onHost);

Priority priorityOfClass(const json::Value& priorityClass);
// Also of a template's spec, which names only its class.
Priority priorityOfPod(const Context& context, const json::Value& spec);
// The host's class, or an empty name for its default.
Result<std::string> classOnHost(const Context& context, const Priority& priority);

}  // namespace postern::tenant::sync
