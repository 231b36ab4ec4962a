#pragma once

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

// The server's options for remotedialer, Konnectivity and SSH.
std::vector<Option> tunnelOptions();
Result<> readTunnelOptions(const Settings& settings, server::Config& config);

}  // namespace postern::cli
