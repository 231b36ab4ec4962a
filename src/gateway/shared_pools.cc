#include "gateway/shared_pools.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "async/connection_share.h"
#include "gateway/priority.h"

namespace postern::gateway {
namespace {

constexpr size_t kMostRequestMemory = size_t{1} << 30;
// What one loop's shared connections to one API server can carry.
constexpr size_t kMostLongRunning = 2'000'000;

// A health check has no credential, and anyone else has yet to show theirs.
size_t keptForNewcomers(const Settings& settings) {
  const size_t all = settings.mostConnections;
  return std::min({(all + 15) / 16, settings.mostUnauthenticated, all - 1});
}

}  // namespace

SharedPools::SharedPools(const Settings& settings)
    : unauthenticated(settings.mostUnauthenticated),
      connections("authenticated connections",
                  settings.mostConnections - keptForNewcomers(settings)),
      requestMemory("blocks of memory for requests", kMostRequestMemory / ConnectionShare::kBlock),
      longRunning("long-running requests", std::max(kMostLongRunning, settings.longRunningPerUser),
                  settings.longRunningPerUser),
      upgrades("upgraded connections", settings.mostUpgrades),
      streamsToOneTarget("streams", std::numeric_limits<size_t>::max(), kMostStreamsToOneTarget),
      reviews(settings.reviewLifetime) {
  for (const PriorityLevel& level : kPriorityLevels) {
    levels.emplace_back(level.name, settings.readSeats * level.percent / 100,
                        settings.writeSeats * level.percent / 100, settings.requestTimeout / 4);
  }
}

void SharedPools::report(metrics::Report& report) const {
  report.gauge({"postern_connections", "Connections on the TLS port."}, {}, openConnections.load());
  report.counter({"postern_connections_refused_total", "Connections past --max-connections."}, {},
                 refusedConnections.load());
  report.gauge({"postern_connections_unauthenticated", "Those that have shown no credential."}, {},
               unauthenticated.size());
  report.counter({"postern_connections_evicted_total", "Those of them dropped to make room."}, {},
                 unauthenticated.evicted());
  report.counter({"postern_connections_displaced_total",
                  "Connections dropped for holding more than a fair share."},
                 {}, displacedConnections.load());
  constexpr metrics::Metric kHandshakes{"postern_tls_handshakes_total",
                                        "Handshakes completed on the TLS port."};
  report.counter(kHandshakes, {{"resumed", "false"}}, fullHandshakes.load());
  report.counter(kHandshakes, {{"resumed", "true"}}, resumedHandshakes.load());
  for (const Level& level : levels) {
    for (const FairQueue* queue : {&level.reads, &level.writes}) {
      const metrics::Labels labels{{"level", level.name},
                                   {"kind", queue == &level.reads ? "read" : "write"}};
      report.gauge({"postern_seats_taken", "Requests that hold a seat."}, labels, queue->taken());
      report.gauge({"postern_requests_waiting", "Requests that wait for a seat."}, labels,
                   queue->waiting());
      report.counter({"postern_requests_shed_total", "Requests that got no seat."}, labels,
                     queue->refused());
    }
  }
}

}  // namespace postern::gateway
