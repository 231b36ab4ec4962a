#pragma once

#include "base/line_log.h"
#include "gateway/chain.h"

namespace postern::gateway::filters {

// Counts and times one loop's requests, and writes the access log.
class Observe {
 public:
  // The log may be null.
  explicit Observe(LineLog* accessLog) : accessLog_(accessLog) {}

  Task<http::Response> operator()(Exchange& exchange, Next next);
  void report(metrics::Report& report) const;

 private:
  struct Traffic {
    std::map<int, uint64_t> byStatus;
    metrics::Histogram durations;
  };

  void awaitEnd(Exchange& exchange);

  LineLog* accessLog_;
  // By the route's pattern and a known verb, so no client can add to them.
  std::map<std::pair<std::string_view, std::string_view>, Traffic> traffic_;
  size_t longRunning_ = 0;
};

}  // namespace postern::gateway::filters
