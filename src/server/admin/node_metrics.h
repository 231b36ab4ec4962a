#pragma once

#include "base/json.h"
#include "base/metrics.h"

namespace postern::admin {

// A series for each node in the list. They are apart from the server's own, since a fleet has many.
metrics::Report metricsOfNodes(const json::Value& list);

}  // namespace postern::admin
