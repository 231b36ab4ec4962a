#pragma once

#include <deque>

#include "gateway/chain.h"
#include "gateway/settings.h"
#include "io/fair_queue.h"

namespace postern::gateway::filters {

// Bounds one loop's API requests, so that no user and no kind of user can starve another.
class Fairness {
 public:
  Fairness(const Settings& settings, size_t loops);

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

  Task<http::Response> whenSeated(Level& level, std::string_view flow, Exchange& exchange,
                                  Next next);
  bool countLongRunning(const std::string& flow, Exchange& exchange);

  std::deque<Level> levels_;
  Duration timeToStart_;
  size_t longRunningPerUser_;
  std::map<std::string, size_t> longRunning_;
};

}  // namespace postern::gateway::filters
