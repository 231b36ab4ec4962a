#pragma once

#include <vector>

#include "auth/router.h"
#include "nodes/join/server/registrar.h"
#include "routing/dial_dispatcher.h"
#include "store/records.h"

namespace postern::admin {

// What the administrative routes work on. All of it lives on the control loop.
struct AdminContext {
  store::Records& records;
  join::Registrar& registrar;
  routing::DialDispatcher& dispatcher;
};

// CONNECT, and the routes behind `postern node`, `token` and `route`. They may be served on any
// loop.
std::vector<auth::Route> routes(const AdminContext& context);

}  // namespace postern::admin
