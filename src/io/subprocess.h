#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "io/task.h"

namespace postern {

// Runs a program from PATH, with no shell and no input. The error for any exit status but zero
// has the end of its output. Cancelling this kills it, and its process group.
Task<Result<>> runProgram(std::vector<std::string> arguments);

}  // namespace postern
