#pragma once

#include "auth/router.h"
#include "base/metrics.h"
#include "net/pki/expiry.h"

namespace postern::gateway {

// One condition of readiness. Anyone may read its error.
struct ReadinessCheck {
  std::string_view name;
  std::function<Result<>()> run;
};

// For a check that is a mere condition.
Result<> requireThat(bool holds, std::string_view otherwise);

using GatherMetrics = std::function<Task<metrics::Report>()>;

// Health and metrics.
std::vector<auth::Route> operationsRoutes(std::vector<ReadinessCheck> checks, GatherMetrics gather);

void reportExpiries(metrics::Report& report, const pki::Expiries& expiries);

// For the rest of a prefix that is Postern's own, which must not fall through to the API server.
Task<Result<http::Response>> noSuchRoute(auth::Call& call);

}  // namespace postern::gateway
