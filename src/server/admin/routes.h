#pragma once

#include <string_view>
#include <vector>

#include "auth/router.h"
#include "fleet/histories.h"
#include "nodes/join/server/node_lifecycle.h"
#include "podnet/server/hub.h"
#include "routing/dial_dispatcher.h"
#include "server/admin/relayed_health.h"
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
  fleet::Histories& histories;
  RelayedHealth& relayedHealth;
  const podnet::Hub* podNetwork;  // Null if there is none.
  bool servesMetricsApi;
  std::string_view joinCommand;  // For a new node, less its token.
};

// The routes behind `postern node`, `token` and `route`. Call it on the control loop. They may be
// served on any.
std::vector<auth::Route> routes(const AdminContext& context);

}  // namespace postern::admin
