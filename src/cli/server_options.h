#pragma once

#include <vector>

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

// `server` and the commands that print what it needs take the same options, from one file.
std::vector<Option> serverOptions();
Result<server::Config> serverConfigFrom(const Settings& settings);

Result<HostPort> parseListen(const std::string& text);
// Names, "*.suffix" patterns and addresses, each in its one spelling.
Result<std::vector<std::string>> parseHosts(const std::vector<std::string>& texts);

}  // namespace postern::cli
