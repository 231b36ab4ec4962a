#pragma once

#include "auth/router.h"
#include "fleet/histories.h"
#include "ha/peers/mesh.h"

// Each server follows every other's histories, and passes on what was news to it. So a server that
// is new, or was away, learns from any one of them. docs/reference/protocol.md has the lines.
namespace postern::fleet {

// `control` is the histories' loop.
auth::Route historyRoute(Histories& histories, Loop& control);

// Never ends.
Task<> followOtherServers(Histories& histories, peers::Mesh& mesh);

}  // namespace postern::fleet
