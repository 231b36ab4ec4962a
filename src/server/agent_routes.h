#pragma once

#include "nodes/join/server/key_ring.h"
#include "server/admin/routes.h"
#include "server/config.h"

namespace postern::server {

// The routes on which other programs' agents open their tunnels: remotedialer's and
// Konnectivity's. They are served on the key ring's loop. The arguments must outlive them.
std::vector<auth::Route> agentRoutes(const Config& config, admin::AdminContext control,
                                     const join::KeyRing& keys);

}  // namespace postern::server
