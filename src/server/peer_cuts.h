#pragma once

#include "auth/router.h"
#include "gateway/pod_streams/egress_dials.h"
#include "ha/peers/mesh.h"

// A request may enter at one server, and the API server's dial to the kubelet pass through another.
// So servers ask each other which of those dials were cut. The arguments must outlive the results.
namespace postern::server {

auth::Route cutsRoute(const gateway::pod_streams::EgressDials& dials);

// The result may be called on any loop.
gateway::pod_streams::AskPeers askPeersForCuts(const peers::Mesh& mesh, Loop& control);

}  // namespace postern::server
