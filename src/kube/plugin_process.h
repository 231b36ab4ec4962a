#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace postern::kube {

// Unlike net/subprocess.h, this needs no loop, sets variables, and can lend the terminal.
struct PluginProcess {
  // Blocks, and gives its standard output. Fault::NotFound means that there is no such program.
  [[nodiscard]] Result<std::string> run() const;

  std::vector<std::string> arguments;
  std::map<std::string, std::string> variables;  // Besides this process's, less its POSTERN_*.
  Duration timeLimit{};
  bool readsTerminal = false;
  bool writesTerminal = false;  // Otherwise an error has the end of its standard error.
};

}  // namespace postern::kube
