#pragma once

#include <optional>
#include <string_view>

#include "base/address.h"
#include "kube/kinds.h"

namespace postern::gateway {

// Whom kubelets see when Postern completes a node proxy request. A node could relay that
// connection anywhere, so the user may call kubelets and do nothing else.
constexpr std::string_view kKubeletClientUser = "postern:kubelet-client";

// What points a Service with no selector at some addresses, on a port named https.
struct ServiceEndpoints {
  json::Object slice;
  json::Object legacy;  // The Endpoints.
};
// There must be an address.
ServiceEndpoints endpointsOf(const kube::ObjectName& service,
                             const std::vector<HostPort>& addresses);

// Calls `apply` for ever: once a minute, at each notification, and sooner after a failure.
Task<> keep(std::string_view what, std::function<Task<Result<>>()> apply, Signal& changed);
// Keeps that user's role, for ever.
Task<> keepKubeletClientRole(kube::Api& api);
// Keeps the `kubernetes` Service's endpoints, for ever, and writes them anew at each notification.
// The API server's own reconciler must be off. The addresses must be sorted; with none, nothing is
// written.
Task<> keepServiceEndpoints(kube::Api& api, const std::vector<HostPort>& addresses,
                            Signal& changed);

}  // namespace postern::gateway
