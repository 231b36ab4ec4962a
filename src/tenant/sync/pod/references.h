#pragma once

#include <set>

#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// Visits the name of each ConfigMap, Secret and claim that a pod's spec refers to.
void forEachReference(json::Value& spec,
                      const std::function<void(ObjectType, json::Value&)>& visit);

// The same, with the claims that its ephemeral volumes stand for.
std::set<ObjectKey> referencesOf(const json::Value& pod);

// Visits the containers of all three kinds.
void forEachContainer(json::Value& spec, const std::function<void(json::Value&)>& visit);

// Makes each ephemeral volume name the claim that the tenant's controller makes for it.
void nameEphemeralClaims(json::Value& spec, const std::string& pod);

}  // namespace postern::tenant::sync
