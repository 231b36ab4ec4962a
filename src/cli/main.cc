#include <sys/resource.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <cstdio>
#include <span>

#include "base/log.h"
#include "base/text.h"
#include "cli/completion.h"
#include "cli/config_show.h"
#include "cli/control_plane_flags.h"
#include "cli/doctor.h"
#include "cli/settings_loader.h"
#include "cli/tenant_claims.h"
#include "kube/yaml_keys.h"

namespace postern::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

constexpr std::array<std::pair<const char*, const char*>, 8> kGroups{{
    {"node", "List and manage nodes"},
    {"peer", "List and remove servers"},
    {"token", "Make, list, delete and rotate tokens"},
    {"certificate", "Check certificates, and rotate CAs"},
    {"secrets-encrypt", "Encrypt Secrets, and rotate their keys"},
    {"tenant", "Make, run and delete virtual clusters"},
    {"config", "Show the options that a command would run with"},
    {"probe", "Test a network from inside a pod"},
}};

std::vector<Command> withCommonOptions(std::vector<Command> commands) {
  for (Command& command : commands) {
    command.options.push_back({"config", "YAML file with any of these options as keys"});
    command.options.push_back({"log-level", "debug, info, warning or error", "info"});
  }
  return commands;
}

std::vector<Command> allCommands() {
  std::vector<Command> commands{serverCommand()};
  std::ranges::move(controlPlaneFlagsCommands(), std::back_inserter(commands));
  commands.push_back(addonsCommand());
  commands.insert(commands.end(),
                  {rbacCommand(), joinCommand(), agentCommand(), connectCommand(), forwardCommand(),
                   routeCommand(), certificateCheckCommand(), rotateCaCommand()});
  std::ranges::move(nodeCommands(), std::back_inserter(commands));
  commands.push_back(doctorCommand());
  commands.push_back(configShowCommand());
  commands.push_back(nodeFirewallCommand());
  commands.push_back(nodeInspectCommand());
  std::ranges::move(tokenCommands(), std::back_inserter(commands));
  commands.push_back(rotateTokenCommand());
  std::ranges::move(peerCommands(), std::back_inserter(commands));
  commands.push_back(uiCommand());
  std::ranges::move(secretsEncryptCommands(), std::back_inserter(commands));
  commands.push_back(tenantInitCommand());
  commands.push_back(tenantRunCommand());
  commands.push_back(tenantKubeconfigCommand());
  commands.push_back(tenantDeleteCommand());
  std::ranges::move(tenantClaimCommands(), std::back_inserter(commands));
  std::ranges::move(probeCommands(), std::back_inserter(commands));
  std::ranges::move(manualCommands(allCommands), std::back_inserter(commands));
  return withCommonOptions(std::move(commands));
}

std::set<std::string> allKeys() { return optionNamesOf(allCommands()); }

std::string withoutBrackets(const std::string& argument) {
  return argument.starts_with('[') ? argument.substr(1, argument.size() - 2) : argument;
}

CLI::App* declare(CLI::App& parent, const std::string& name, const Command& command,
                  std::span<char*> typed) {
  CLI::App* app = parent.add_subcommand(name, command.summary);
  // To declare every command's options would take longer than most commands do.
  if (std::find(typed.begin(), typed.end(), name) == typed.end()) return app;
  for (const std::string& argument : command.arguments)
    app->add_option(withoutBrackets(argument))->required(!argument.starts_with('['));
  for (const Option& option : command.options) {
    const std::string names =
        (option.shortName.empty() ? "" : option.shortName + ",") + "--" + option.name;
    const std::string help =
        option.help + (option.fallback.empty() ? "" : " (" + option.fallback + ")");
    CLI::Option* declared = option.kind == Option::Kind::Switch
                                ? app->add_flag(names, help)
                                : app->add_option(names, help)
                                      ->type_name(std::string(option.placeholder()))
                                      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (!option.subject.empty()) declared->group(option.subject);
  }
  return app;
}

Settings flagsOf(const CLI::App& app, const Command& command) {
  Settings settings;
  for (const std::string& argument : command.arguments) {
    const std::string name = withoutBrackets(argument);
    const auto& values = app.get_option(name)->results();
    if (!values.empty()) settings.set(name, values);
  }
  for (const Option& option : command.options) {
    const auto& values = app.get_option("--" + option.name)->results();
    if (!values.empty()) settings.set(option.name, values);
  }
  return settings;
}

Result<> execute(const Command& command, Settings flags) {
  TRY(checkVariableNames(environ, command.options, allKeys));
  TRY_ASSIGN(const Settings settings,
             completeSettings(std::move(flags), command.options, allKeys, std::getenv));
  const std::vector<std::string> levels{"debug", "info", "warning", "error"};
  TRY_ASSIGN(const std::string level, settings.oneOf("log-level", levels));
  const log::Session logging(
      static_cast<log::Level>(std::ranges::find(levels, level) - levels.begin()));
  return command.run(settings);
}

int complain(std::string_view message, int status) {
  std::fputs(("postern: " + withoutSecrets(printable(message, 2048)) + "\n").c_str(), stderr);
  return status;
}

// The first command or flag that `app` does not know, with the nearest that it does.
std::optional<std::string> describeUnknownWord(const CLI::App& app) {
  const std::vector<std::string> unknown = app.remaining();
  if (unknown.empty()) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    return chosen.empty() ? std::nullopt : describeUnknownWord(*chosen.front());
  }
  const std::string word = unknown.front().substr(0, unknown.front().find('='));
  const bool isFlag = word.starts_with("--") && word != "--";
  std::vector<std::string> known;
  if (isFlag) {
    for (const CLI::Option* option : app.get_options())
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  } else if (!word.starts_with('-')) {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  }
  if (known.empty()) return std::nullopt;
  return fmt::format(R"("{}" is not {} of {}; the nearest is "{}")", word,
                     isFlag ? "an option" : "a command", app.get_name(),
                     kube::nearestKey(word, known));
}

// Last first, as CLI11 takes them. It would give `--name=` the next word for a value, not none.
std::vector<std::string> wordsToParse(std::span<char*> typed) {
  std::vector<std::string> words;
  for (const std::string_view word : typed.subspan(1)) {
    const bool isEmptied = word.starts_with("--") && word.find('=') == word.size() - 1;
    words.emplace_back(isEmptied ? word.substr(0, word.size() - 1) : word);
    if (isEmptied) words.emplace_back();
  }
  std::ranges::reverse(words);
  return words;
}

int dispatch(int argc, char** argv) {
  if (argc > 1 && argv[1] == kCompleteCommand)
    return printCompletions(allCommands(), {argv + 2, argv + argc}) ? 0 : kFailed;
  CLI::App root("A reverse tunnel and API gateway for Kubernetes nodes behind NAT.", "postern");
  root.set_version_flag("--version", "postern " POSTERN_VERSION);
  root.require_subcommand(0, 1);
  root.get_formatter()->column_width(48);
  for (const auto& [group, summary] : kGroups)
    root.add_subcommand(group, summary)->require_subcommand(0, 1);
  std::vector<Command> commands = allCommands();
  if (argc > 3 && std::string_view(argv[1]) == "config" && std::string_view(argv[2]) == "show" &&
      argv[3][0] != '-') {
    std::ranges::transform(commands, commands.begin(), showingSettingsOf);
    argc -= 2;
    argv += 2;
  }
  const std::span typed(argv, static_cast<size_t>(argc));
  std::vector<CLI::App*> apps;
  for (const Command& command : commands) {
    const auto nested = cut(command.name, " ");
    apps.push_back(nested ? declare(*root.get_subcommand(std::string(nested->first)),
                                    std::string(nested->second), command, typed)
                          : declare(root, command.name, command, typed));
  }
  try {
    root.parse(wordsToParse(typed));
  } catch (const CLI::Success& request) {
    return root.exit(request);
  } catch (const CLI::ParseError& problem) {
    return complain(describeUnknownWord(root).value_or(problem.what()) + "; see --help", kMisused);
  }
  const auto chosen = std::ranges::find_if(apps, std::mem_fn(&CLI::App::parsed));
  if (chosen == apps.end()) {
    std::fputs(root.help().c_str(), stderr);
    return kMisused;
  }
  const Command& command = commands.at(static_cast<size_t>(chosen - apps.begin()));
  const Settings flags = flagsOf(**chosen, command);
  const auto isGiven = [&](const std::string& name) { return flags.given(name); };
  if (!command.actions.empty() && std::ranges::count_if(command.actions, isGiven) != 1) {
    return complain("give exactly one of --" + joinWith(command.actions, ", --"), kMisused);
  }
  const auto outcome = execute(command, flags);
  return outcome ? 0 : complain(outcome.error().message, kFailed);
}

void raiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace postern::cli

int main(int argc, char** argv) {
  // Both become errors of the write that caused them.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  postern::cli::raiseDescriptorLimit();
  try {
    return postern::cli::dispatch(argc, argv);
  } catch (const std::exception& problem) {
    return postern::cli::complain(problem.what(), postern::cli::kFailed);
  }
}
