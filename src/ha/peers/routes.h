#pragma once

#include "auth/router.h"
#include "ha/peers/mesh.h"

namespace postern::peers {

// The routes for other servers' links, and those behind `postern peer`. They may be served on any
// loop. The arguments must outlive them.
std::vector<auth::Route> routes(Mesh& mesh, routing::DialDispatcher& dispatcher);

}  // namespace postern::peers
