#pragma once

#include <string>
#include <string_view>

#include "tenant/sync/cluster_client.h"

// The PersistentVolume that stands, in the tenant, for the volume of a claim's copy. The tenant
// sets its reclaim policy, and the syncer all else.
namespace postern::tenant::sync {

// Null if there is none.
Task<Result<json::Value>> findVolume(ClusterClient& tenant, const json::Value& copy);
// Makes it or corrects it, as bound to that claim.
Task<Result<>> showVolume(ClusterClient& tenant, const json::Value& claim, const json::Value& copy);
Task<Result<json::Value>> setVolumePhase(ClusterClient& tenant, json::Value volume,
                                         std::string_view phase);

// With no name, if it has none.
ObjectName claimOfVolume(const json::Value& volume);
bool isReleasedFrom(const json::Value& volume, const std::string& claimUid);
// Whether the tenant has freed it, for any claim or for this one. False for a null volume.
bool isAvailableTo(const json::Value& volume, const ObjectName& claim);
// Has the copy remember Retain. With a null volume, what it remembers stays.
void noteReclaimPolicy(const json::Value& volume, json::Value& copy);

}  // namespace postern::tenant::sync
