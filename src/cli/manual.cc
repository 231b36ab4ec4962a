#include "cli/manual/manual.h"

#include "base/text.h"
#include "cli/command.h"

namespace postern::cli {
namespace {

std::vector<manual::Entry> manualEntriesOf(const std::vector<Command>& commands) {
  std::vector<manual::Entry> entries;
  for (const Command& command : commands) {
    entries.push_back({command.name, command.summary, command.arguments});
    for (const Option& option : command.options) {
      entries.back().flags.push_back({option.name, option.shortName,
                                      std::string(option.placeholder()), option.help,
                                      option.fallback, option.subject});
    }
  }
  return entries;
}

}  // namespace

std::vector<Command> manualCommands(std::vector<Command> (*all)()) {
  const auto printPage = [all](const Settings& settings) -> Result<> {
    TRY_ASSIGN(const std::string format, settings.oneOf("format", {"roff", "markdown"}));
    const auto write = format == "roff" ? manual::manPage : manual::referencePage;
    return print(write(manualEntriesOf(all())));
  };
  const auto printCompletion = [](const Settings& settings) -> Result<> {
    if (const auto script = manual::completionScript(settings.text("SHELL"))) return print(*script);
    return fail(Fault::Invalid, "there is completion for bash, zsh and fish, but not for \"{}\"",
                printable(settings.text("SHELL"), 40));
  };
  return {
      {"man-page", "Print the man page", {}, {{"format", "roff, or markdown", "roff"}}, printPage},
      {"completion",
       "Print the script that completes commands and node names in bash, zsh or fish",
       {"SHELL"},
       {},
       printCompletion}};
}

}  // namespace postern::cli
