#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "base/url.h"

// cli/ turns flags, variables and configuration files into calls to the folders below it. Each
// command declares its options as data, and parsing, help, the man page and completion all come
// from that.

namespace postern::cli {

// One setting. It is the flag --NAME, the variable POSTERN_NAME, and the key NAME in --config.
struct Option {
  enum class Kind : uint8_t { Text, List, Switch };

  // What stands for its value.
  [[nodiscard]] std::string_view placeholder() const {
    if (kind == Kind::Switch) return "";
    return kind == Kind::List ? "LIST" : "TEXT";
  }

  std::string name;
  std::string help;
  std::string fallback;
  Kind kind = Kind::Text;
  std::string shortName;
  std::string subject;  // Its heading in --help and in the manual.
};

struct OptionGroup {
  std::string subject;
  std::vector<Option> options;
};
std::vector<Option> bySubject(std::vector<OptionGroup> groups);

// A command's options and arguments, wherever each came from.
class Settings {
 public:
  void set(const std::string& name, std::vector<std::string> values) {
    values_[name] = std::move(values);
  }

  // Whether the user gave it, as opposed to its fallback applying.
  [[nodiscard]] bool given(const std::string& name) const;
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> list(const std::string& name) const;
  [[nodiscard]] bool on(const std::string& name) const { return text(name) == "true"; }

  // `parse` applied to the text or the list, with the option's name put before any error.
  template <typename Parse>
  [[nodiscard]] auto parsed(const std::string& name, Parse parse) const {
    return named(name, parse(text(name)));
  }
  template <typename Parse>
  [[nodiscard]] auto parsedList(const std::string& name, Parse parse) const {
    return named(name, parse(list(name)));
  }
  [[nodiscard]] Result<unsigned> number(const std::string& name, unsigned least,
                                        unsigned most) const;
  [[nodiscard]] Result<std::string> oneOf(const std::string& name,
                                          const std::vector<std::string>& choices) const;

  std::map<std::string, std::string> fallbacks;
  std::map<std::string, std::string> origins;  // Of the options that were given.

 private:
  template <typename T>
  static Result<T> named(const std::string& name, Result<T> result) {
    if (!result) return result.error().within("--{}", name);
    return result;
  }

  std::map<std::string, std::vector<std::string>> values_;
};

struct Command {
  std::string name;  // "server", or "node list".
  std::string summary;
  std::vector<std::string> arguments;  // In order. Each is required, unless written as [name].
  std::vector<Option> options;
  std::function<Result<>(const Settings&)> run;
  std::vector<std::string> actions;  // Options of which exactly one must be given as a flag.
};

std::set<std::string> optionNamesOf(const std::vector<Command>& commands);

// One file each.
Command addonsCommand();
Command agentCommand();
Command certificateCheckCommand();
Command connectCommand();
Command forwardCommand();
Command joinCommand();
std::vector<Command> manualCommands(std::vector<Command> (*all)());
Command nodeApproveCommand();
std::vector<Command> nodeCommands();
Command nodeDeleteCommand();
Command nodeFirewallCommand();
Command nodeInspectCommand();
Command nodeListCommand();
std::vector<Command> peerCommands();
std::vector<Command> probeCommands();
Command rbacCommand();
Command rotateCaCommand();
Command rotateTokenCommand();
Command routeCommand();
std::vector<Command> secretsEncryptCommands();
Command serverCommand();
Command tenantDeleteCommand();
Command tenantInitCommand();
Command tenantKubeconfigCommand();
Command tenantRunCommand();
std::vector<Command> tokenCommands();
Command uiCommand();

Option dataDirOption();
Option outputOption();
Option contextOption();
Option programOption();
Result<std::string> programFrom(const Settings& settings);
Result<Url> parseServerUrl(const std::string& text);
Result<Duration> parseTimeLimit(const std::string& text);

// Writes to standard output at once.
Result<> print(std::string_view text);

}  // namespace postern::cli
