#include "gateway/shared_pools.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "async/connection_share.h"
#include "tunnel/dialer.h"

namespace postern::gateway {
namespace {

constexpr size_t kMostRequestMemory = size_t{1} << 30;
// What one loop's shared connections to one API server can carry.
constexpr size_t kMostLongRunning = 400'000;

// A health check has no credential, and anyone else has yet to show theirs.
size_t keptForNewcomers(const Settings& settings) {
  const size_t all = settings.mostConnections;
  return std::min({(all + 15) / 16, settings.mostUnauthenticated, all - 1});
}

}  // namespace

SharedPools::SharedPools(const Settings& settings)
    : connections("authenticated connections",
                  settings.mostConnections - keptForNewcomers(settings)),
      requestMemory("blocks of memory for requests", kMostRequestMemory / ConnectionShare::kBlock),
      longRunning("long-running requests", std::max(kMostLongRunning, settings.longRunningPerUser),
                  settings.longRunningPerUser),
      upgrades("upgraded connections", settings.mostUpgrades),
      streamsToOneTarget("streams", std::numeric_limits<size_t>::max(), tunnel::kMostStreams / 4) {}

}  // namespace postern::gateway
