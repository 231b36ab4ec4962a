#pragma once

#include "auth/call.h"
#include "gateway/kubelet_client.h"

namespace postern::gateway {

// Serves /api/v1/nodes/NAME/metrics and what is under it, which the API server does not have. The
// path reads as `get nodes/metrics`, the right that a kubelet itself asks for. The way through
// nodes/proxy takes a right that also opens exec.
Task<Result<http::Response>> serveNodeMetrics(KubeletClient& kubelets, auth::Call& call);

}  // namespace postern::gateway
