#pragma once

#include "gateway/chain.h"
#include "io/concurrency.h"

namespace postern::gateway::filters {

// Knows which short requests are under way, so that a stopping server can wait for them.
class Drain {
 public:
  Task<http::Response> operator()(Exchange& exchange, Next next);

  // Turns new requests away from now on, and ends once the short ones have been answered.
  Task<> finish();

 private:
  bool refusing_ = false;
  Tally underWay_;
};

}  // namespace postern::gateway::filters
