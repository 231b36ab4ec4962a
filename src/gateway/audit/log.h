#pragma once

#include <atomic>

#include "base/line_log.h"
#include "base/rate_limit.h"
#include "gateway/audit/policy.h"

// gateway/audit/ writes Kubernetes audit events, by the same kind of Policy file as the API
// server's. That server's log cannot show what Postern refuses or answers itself, such as joins and
// dials.

namespace postern::gateway::audit {

// The policy and the file, which all loops share.
class Log {
 public:
  // With `isStrict`, a request that cannot be logged is refused.
  Log(Policy rules, std::unique_ptr<LineLog> file, bool isStrict)
      : policy(std::move(rules)), lines(std::move(file)), strict(isStrict) {}

  // Callers with no good credentials are logged at a bounded rate, or anyone could fill the queue
  // and rotate the history away.
  [[nodiscard]] bool takesUnauthenticated() const {
    const bool taken = unauthenticatedRate_.allows(Clock::now());
    if (!taken) ++unauthenticatedLeftOut_;
    return taken;
  }

  void report(metrics::Report& report) const {
    lines->report(report);
    report.counter({"postern_audit_strangers_left_out_total",
                    "Requests with no good credentials that came too fast to be audited."},
                   {}, unauthenticatedLeftOut_.load());
  }

  const Policy policy;
  const std::unique_ptr<LineLog> lines;
  const bool strict;

 private:
  static constexpr int kUnauthenticatedBurst = 2000;
  static constexpr int kUnauthenticatedPerSecond = 50;

  mutable RateLimit unauthenticatedRate_{kUnauthenticatedBurst, kUnauthenticatedPerSecond};
  mutable std::atomic<uint64_t> unauthenticatedLeftOut_ = 0;
};

}  // namespace postern::gateway::audit
