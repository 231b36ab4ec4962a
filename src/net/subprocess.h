#pragma once

#include <memory>
#include <string>
#include <vector>

#include "async/task.h"
#include "base/error.h"
#include "net/stream.h"

namespace postern {

// Runs a program from PATH, with no shell and no input. The error for any exit status but zero
// has the end of its output. Cancelling this kills it, and its process group.
Task<Result<>> runProgram(std::vector<std::string> arguments);

// A program in this process's group dies with it, if whoever started this one kills the group.
enum class ProcessGroup : uint8_t { Own, Ours };

// Starts a program from PATH, with no shell, and without the POSTERN_* variables. The stream is its
// standard input and output, and destroying the stream kills it. If it ends with any status but
// zero, the last read is an error that has the end of its standard error.
Result<std::unique_ptr<Stream>> startProgram(std::vector<std::string> arguments,
                                             ProcessGroup group = ProcessGroup::Own);

}  // namespace postern
