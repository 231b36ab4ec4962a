#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace postern::host {

// Runs one of the host's tools to its end, within a time limit, and gives its standard output.
// Like everything in this folder it blocks, so it is not for a thread that is running a loop.
Result<std::string> outputOf(std::vector<std::string> arguments, std::string_view input = {});

}  // namespace postern::host
