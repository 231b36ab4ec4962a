#pragma once

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

// The server's options for being one of several, and for what they share.
std::vector<Option> peerOptions();
Result<> readPeerOptions(const Settings& settings, server::Config& config);

}  // namespace postern::cli
