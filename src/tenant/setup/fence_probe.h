#pragma once

#include <string>

#include "tenant/owned_objects.h"

namespace postern::tenant {

// Proves that the host enforces NetworkPolicy in both directions, with `postern probe` in pods of
// that image. They run in a namespace that it makes and deletes.
Task<Result<>> probeFence(OwnedObjects& own, std::string image);

}  // namespace postern::tenant
