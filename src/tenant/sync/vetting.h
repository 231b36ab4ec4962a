#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tenant/sync/reconciler.h"

// Whether a write to the tenant's API can take effect, said before it is stored.
namespace postern::tenant::sync {

std::vector<VettedResource> vettedResources(const SyncedTypes& types);

using ReconcilerOf = std::function<Reconciler(ObjectType)>;

// As Syncer::vet.
Task<Result<>> vetWrite(Context& context, ReconcilerOf reconcilerOf, const Write& write);

}  // namespace postern::tenant::sync
