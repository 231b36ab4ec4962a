#pragma once

#include <memory>
#include <string>

#include "routing/directory.h"

// A copy of an agent's data directory, as a cloned machine has, passes every check of its keys. So
// when a node opens a second tunnel, the agent on the first is asked whether it still uses that.
// One that is stopping, or has moved to another server, says no; one behind a dead link says
// nothing. Both functions may run on any loop.
namespace postern::routing {

// Refuses a new tunnel while the node's present one is in use. Waits a second at most for the word,
// and not at all if both tunnels are of one instance of the agent.
Task<Result<>> vetNewAgent(SharedDirectory& directory, std::string node, HostPort from,
                           uint32_t instance = 0);

// For a tunnel that was accepted: ends it if an older one proves to be in use after all. If that
// one's agent cannot be asked, it only warns, for as long as both last.
Task<> checkOlderAgent(SharedDirectory& directory, std::string node,
                       std::shared_ptr<tunnel::Tunnel> accepted);

}  // namespace postern::routing
