#pragma once

#include <string>
#include <string_view>

#include "syncer/side.h"

// The PersistentVolume that stands, in the tenant, for the volume of a claim's copy. The tenant
// sets its reclaim policy, and the syncer all else.
namespace postern::syncer {

// Null if there is none.
Task<Result<json::Value>> findVolume(Side& tenant, const json::Value& copy);
// Makes it or corrects it, as bound to that claim.
Task<Result<>> showVolume(Side& tenant, const json::Value& claim, const json::Value& copy);
Task<Result<json::Value>> setVolumePhase(Side& tenant, json::Value volume, std::string_view phase);

bool isReleasedFrom(const json::Value& volume, const std::string& claimUid);
// Has the copy remember Retain. With a null volume, what it remembers stays.
void noteReclaimPolicy(const json::Value& volume, json::Value& copy);

}  // namespace postern::syncer
