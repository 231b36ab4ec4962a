#pragma once

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

// The server's options for the API gateway.
std::vector<Option> gatewayOptions();
Result<> readGatewayOptions(const Settings& settings, server::Config& config);

}  // namespace postern::cli
