#pragma once

#include <string>
#include <vector>

// The man page and shell completion, both written from the table of commands.
namespace postern::manual {

struct Flag {
  std::string name;
  std::string shortName;
  std::string value;  // What stands for its value. Empty for a switch.
  std::string help;
  std::string fallback;
};

struct Entry {
  std::string name;  // "server", or "node list".
  std::string summary;
  std::vector<std::string> arguments;
  std::vector<Flag> flags;
};

std::string manPage(const std::vector<Entry>& entries);
std::string bashCompletion(const std::vector<Entry>& entries);

}  // namespace postern::manual
