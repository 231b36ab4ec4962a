#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// cli/manual/ writes the man page and shell completion. Both come from the table of commands, so
// they cannot fall out of step with the options.
namespace postern::manual {

struct Flag {
  std::string name;
  std::string shortName;
  std::string value;  // What stands for its value. Empty for a switch.
  std::string help;
  std::string fallback;
  std::string subject;  // Empty for one that stands under no heading.

  bool operator==(const Flag&) const = default;
};

struct Entry {
  std::string name;  // "server", or "node list".
  std::string summary;
  std::vector<std::string> arguments;
  std::vector<Flag> flags;
};

std::string manPage(const std::vector<Entry>& entries);
// docs/reference/commands.md
std::string referencePage(const std::vector<Entry>& entries);
// Nothing if there is none for that shell.
std::optional<std::string_view> completionScript(std::string_view shell);

}  // namespace postern::manual
