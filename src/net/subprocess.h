#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "async/task.h"
#include "base/error.h"
#include "base/time.h"
#include "net/stream.h"

// Every program is started from PATH, with no shell, and without the POSTERN_* variables.
namespace postern {

// Runs a program with no input. The error for any exit status but zero has the end of its
// output. Cancelling this kills it, and its process group.
Task<Result<>> runProgram(std::vector<std::string> arguments);

// A program in this process's group dies with it, if whoever started this one kills the group.
enum class ProcessGroup : uint8_t { Own, Ours };

// The stream is the program's standard input and output, and destroying it kills the program. If
// that ends with any status but zero, the last read is an error with the end of its standard error.
Result<std::unique_ptr<Stream>> startProgram(std::vector<std::string> arguments,
                                             ProcessGroup group = ProcessGroup::Own);

using Variables = std::map<std::string, std::string>;

// A program that is run for what it prints, and that may use the terminal.
struct BlockingProgram {
  // Blocks, and gives up to 1 MiB of its standard output. Errors call the program "it", and
  // Fault::NotFound means that there is no such program.
  [[nodiscard]] Result<std::string> run() const;

  std::vector<std::string> arguments;
  Variables variables;  // Besides this process's.
  Duration timeLimit{};
  bool readsTerminal = false;
  bool writesTerminal = false;  // Otherwise an error has the end of its standard error.
};

}  // namespace postern
