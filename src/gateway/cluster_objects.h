#pragma once

#include <optional>
#include <string_view>

#include "base/address.h"
#include "kube/api.h"

namespace postern::gateway {

// Whom kubelets see when Postern completes a node proxy request. A node could relay that
// connection anywhere, so the user may call kubelets and do nothing else.
constexpr std::string_view kKubeletClientUser = "postern:kubelet-client";

// Keeps, for ever, what the gateway needs in the cluster: that user's role and, given an address,
// the `kubernetes` Service's endpoint, for which the API server's own reconciler must be off.
Task<> keepClusterObjects(kube::Api& api, std::optional<HostPort> advertised);

}  // namespace postern::gateway
