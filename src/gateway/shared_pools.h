#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>

#include "async/fair_queue.h"
#include "async/fair_share.h"
#include "auth/reviewer.h"
#include "base/metrics.h"
#include "gateway/settings.h"
#include "net/pre_auth_limiter.h"

namespace postern::gateway {

constexpr size_t kMostStreamsToOneTarget = 1024;

// What the callers on all loops compete for, so that no limit depends on how many loops there are.
// docs/reference/limits.md says how each is shared.
struct SharedPools {
  // The seats of one priority level.
  struct Level {
    Level(std::string_view levelName, size_t readSeats, size_t writeSeats, Duration patience)
        : name(levelName), reads(readSeats, patience), writes(writeSeats, patience) {}

    std::string_view name;
    FairQueue reads;
    FairQueue writes;
  };

  explicit SharedPools(const Settings& settings);

  void report(metrics::Report& report) const;

  std::atomic<size_t> openConnections = 0;
  std::atomic<uint64_t> refusedConnections = 0;
  std::atomic<uint64_t> displacedConnections = 0;
  std::atomic<uint64_t> refusedProxyHeaders = 0;
  std::atomic<uint64_t> fullHandshakes = 0;
  std::atomic<uint64_t> resumedHandshakes = 0;

  PreAuthLimiter unauthenticated;
  FairShare connections;  // Those that have shown a credential.
  FairShare requestMemory;
  FairShare longRunning;
  // Long-running requests that each take a connection of their own onwards.
  FairShare upgrades;
  // By user and target, so that one target's streams cannot use up all that its node can carry.
  FairShare streamsToOneTarget;
  std::deque<Level> levels;  // By Priority.
  auth::Reviewer::Shared reviews;
};

}  // namespace postern::gateway
