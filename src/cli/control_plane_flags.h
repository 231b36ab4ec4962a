#pragma once

#include <vector>

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

// `apiserver-flags`, `controller-manager-flags` and `scheduler-flags`.
std::vector<Command> controlPlaneFlagsCommands();

// What each of them does first, so that a new cluster's programs may start in any order. Runs a
// loop of its own.
Result<> writeControlPlaneCredentials(const server::Config& config);

}  // namespace postern::cli
