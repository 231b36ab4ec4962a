#pragma once

#include <deque>

#include "async/fair_queue.h"
#include "gateway/chain.h"
#include "gateway/settings.h"
#include "gateway/shared_pools.h"

namespace postern::gateway::filters {

// Bounds API requests and dials, so that no user and no kind of user can starve another.
class Fairness {
 public:
  Fairness(const Settings& settings, size_t loops, SharedPools& pools);

  Task<http::Response> operator()(Exchange& exchange, Next next);
  void report(metrics::Report& report) const;

 private:
  struct Level {
    Level(std::string_view levelName, size_t readSeats, size_t writeSeats, Duration patience)
        : name(levelName), reads(readSeats, patience), writes(writeSeats, patience) {}

    std::string_view name;
    FairQueue reads;
    FairQueue writes;
  };

  Task<http::Response> whenSeated(Level& level, std::string flow, Exchange& exchange, Next next);
  Result<> countLongRunning(const std::string& flow, Exchange& exchange,
                            const std::shared_ptr<Latch>& displaced);

  std::deque<Level> levels_;
  Duration timeToStart_;
  SharedPools& pools_;
};

}  // namespace postern::gateway::filters
