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
      const char* value = option.kind == Option::Kind::List ? "LIST" : "TEXT";
      entries.back().flags.push_back({option.name, option.shortName,
                                      option.kind == Option::Kind::Switch ? "" : value, option.help,
                                      option.fallback});
    }
  }
  return entries;
}

}  // namespace

std::vector<Command> manualCommands(std::vector<Command> (*all)()) {
  const auto printPage = [all](const Settings& /*settings*/) {
    return print(manual::manPage(manualEntriesOf(all())));
  };
  const auto printCompletion = [all](const Settings& settings) -> Result<> {
    if (settings.text("SHELL") != "bash") {
      return fail(Fault::Invalid, "there is completion for bash, but not for \"{}\"",
                  printable(settings.text("SHELL"), 40));
    }
    return print(manual::bashCompletion(manualEntriesOf(all())));
  };
  return {{"man-page", "Print the man page, in roff", {}, {}, printPage},
          {"completion",
           "Print the script that completes commands in bash",
           {"SHELL"},
           {},
           printCompletion}};
}

}  // namespace postern::cli
