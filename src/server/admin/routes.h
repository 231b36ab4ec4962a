#pragma once

#include <vector>

#include "auth/router.h"
#include "nodes/join/server/node_lifecycle.h"
#include "routing/dial_dispatcher.h"
#include "store/records.h"

// server/admin/ is the administrative API, which the `postern` commands and the status page call.
// It reads and changes nodes, tokens and routes in the running server, so those commands work from
// any machine with a kubeconfig.

namespace postern::admin {

// What the administrative routes work on. All of it lives on the control loop.
struct AdminContext {
  store::Records& records;
  join::NodeLifecycle& nodes;
  routing::DialDispatcher& dispatcher;
};

// The routes behind `postern node`, `token` and `route`. They may be served on any loop.
std::vector<auth::Route> routes(const AdminContext& context);

}  // namespace postern::admin
