#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "server/admin/routes.h"

// Whether a node is in the pod network, for `node show` and `doctor`. On the control loop.
namespace postern::admin {

constexpr std::string_view kPodNetworkLinkPath = "/postern/v1/link/pod-network/";

// Its `state`, and unless that is "up" or "off", a `cause` for programs and a `reason` for people.
Task<json::Object> describePodNetwork(AdminContext context, std::string name);
// The same for another server, which asks the one that holds the node's tunnel.
Task<Result<json::Value>> describeHeldPodNetwork(AdminContext context, std::string name);
// Adds what `doctor` needs to check the pod network, DNS and metrics. The node may read it too.
Task<> addNetworkFacts(AdminContext context, json::Object& into, std::string name);

}  // namespace postern::admin
