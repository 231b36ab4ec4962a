#pragma once

#include "async/fair_share.h"
#include "gateway/settings.h"

namespace postern::gateway {

// What the callers on all loops compete for. docs/reference/limits.md says how each is shared.
struct SharedPools {
  explicit SharedPools(const Settings& settings);

  FairShare connections;  // Those that have shown a credential.
  FairShare requestMemory;
  FairShare longRunning;
  // Long-running requests that each take a connection of their own onwards.
  FairShare upgrades;
  // By user and target, so that one target's streams cannot fill its node's tunnel.
  FairShare streamsToOneTarget;
};

}  // namespace postern::gateway
