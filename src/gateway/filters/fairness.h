#pragma once

#include <memory>
#include <string>

#include "gateway/chain.h"
#include "gateway/priority.h"
#include "gateway/settings.h"
#include "gateway/shared_pools.h"

namespace postern::gateway::filters {

// Bounds API requests and dials, so that no user and no kind of user can starve another.
class Fairness {
 public:
  Fairness(const Settings& settings, SharedPools& pools)
      : timeToStart_(settings.requestTimeout), pools_(pools) {}

  Task<http::Response> operator()(Exchange& exchange, Next next);

 private:
  using Level = SharedPools::Level;

  Task<http::Response> whenSeated(Priority priority, std::string flow, Exchange& exchange,
                                  Next next);
  Result<> countLongRunning(const std::string& flow, Exchange& exchange,
                            const std::shared_ptr<Latch>& displaced);

  Duration timeToStart_;
  SharedPools& pools_;
};

}  // namespace postern::gateway::filters
