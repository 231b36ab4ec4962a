#pragma once

#include "tenant/names.h"
#include "tenant/sync/object_key.h"

// What passes between a pod and its copy once that exists.
namespace postern::tenant::sync {

// Notes on the copy the images and scheduling gates that it was given. The host's webhooks may
// change those, and only a change by the tenant must undo that.
void rememberChangeable(const json::Value& pod, json::Value& copy);

// Lists on the draft the containers that the tenant may enter: not one of the host's, even if the
// pod later gets an ephemeral container of that name. `copy` is null at first.
void listOwnContainers(const json::Value& pod, const json::Value& copy, json::Value& draft);

// Gives the copy what the tenant has changed since, of what a pod's spec allows.
void applyChanges(const json::Value& pod, json::Value& copy);

// The copy's conditions, with those of the pod's readiness gates, which the tenant sets.
json::Array conditionsOnHost(const json::Value& pod, const json::Value& copy);

json::Value statusInTenant(const tenant::Names& names, const json::Value& pod,
                           const json::Value& copy);

}  // namespace postern::tenant::sync
