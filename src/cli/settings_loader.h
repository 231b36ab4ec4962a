#pragma once

#include <functional>
#include <set>
#include <string>

#include "cli/command.h"

namespace postern::cli {

using Environment = std::function<const char*(const char*)>;
using KnownKeys = std::function<std::set<std::string>()>;

// Completes what the flags gave: a flag beats a variable, which beats the --config file. One file
// may serve several commands, so it may hold any of `knownKeys`, and nothing else.
Result<Settings> completeSettings(Settings fromFlags, const std::vector<Option>& options,
                                  const KnownKeys& knownKeys, const Environment& environment);

// Refuses a variable that nearly names one of `options`, since its setting would be lost in
// silence. `variables` is as `environ`.
Result<> checkVariableNames(const char* const* variables, const std::vector<Option>& options,
                            const KnownKeys& knownKeys);

}  // namespace postern::cli
