#pragma once

#include <string_view>

#include "tenant/proxy/clusters.h"

namespace postern::tenant::proxy {

// The answer to an AdmissionReview from the tenant's API server.
Task<json::Value> answerReview(Clusters& clusters, json::Value review, bool mutates);

// In a warning about a stream that was admitted, before the key of its options in
// Clusters::admittedStreams.
constexpr std::string_view kAdmittedAs = "postern-admitted-";

}  // namespace postern::tenant::proxy
