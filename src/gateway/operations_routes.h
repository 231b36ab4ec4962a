#pragma once

#include "auth/router.h"
#include "base/metrics.h"

namespace postern::gateway {

// One condition of readiness. Anyone may read its error.
struct ReadinessCheck {
  std::string_view name;
  std::function<Result<>()> run;
};

using GatherMetrics = std::function<Task<metrics::Report>()>;

// Health and metrics.
std::vector<auth::Route> operationsRoutes(std::vector<ReadinessCheck> checks, GatherMetrics gather);

}  // namespace postern::gateway
