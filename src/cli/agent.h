#pragma once

#include "agent/config.h"
#include "cli/command.h"

namespace postern::cli {

// From the options of agentCommand().
Result<agent::Config> agentConfigFrom(const Settings& settings);

}  // namespace postern::cli
