#pragma once

#include <vector>

#include "cli/command.h"
#include "server/config.h"

namespace postern::cli {

// `server` and `apiserver-flags` take the same options, so that one file can configure both.
std::vector<Option> serverOptions();
Result<server::Config> serverConfigFrom(const Settings& settings);

}  // namespace postern::cli
