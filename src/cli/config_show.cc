#include "cli/config_show.h"

#include <regex>

#include "base/text.h"
#include "cli/report.h"

namespace postern::cli {
namespace {

std::vector<std::string> shownValues(const Option& option, const Settings& settings) {
  std::vector<std::string> values = settings.list(option.name);
  if (option.kind == Option::Kind::Switch) return {settings.on(option.name) ? "true" : "false"};
  if (option.kind == Option::Kind::Text && !values.empty()) values = {settings.text(option.name)};
  const bool isSecret = option.name.ends_with("token") || option.name.ends_with("password");
  for (std::string& value : values) {
    const size_t scheme = value.find("://");
    const size_t at = value.rfind('@');
    if (scheme < at && at != std::string::npos)
      value.replace(scheme + 3, at - scheme - 3, "[hidden]");
    value = isSecret ? "[hidden]" : validUtf8(withoutSecrets(value));
  }
  return values;
}

}  // namespace

std::string withoutSecrets(const std::string& text) {
  static const std::regex kSecret(
      R"([Kk]10[0-9a-fA-F]{8}[^ "]*|[0-9a-fA-F]{32,}|::(node|server):[^ "]*|\b[a-z0-9]{6}\.[a-z0-9]{16}\b)");
  // The matcher's stack grows with the text.
  constexpr size_t kLongest = 4096;
  // A key's fingerprint is public, and a command that an error suggests is useless without it.
  static const std::regex kSuggestion("--fingerprint [0-9a-f]{64}`$");
  const std::string shown = text.substr(0, kLongest);
  std::smatch kept;
  const bool suggests = std::regex_search(shown, kept, kSuggestion);
  return std::regex_replace(suggests ? kept.prefix().str() : shown, kSecret, "[hidden]") +
         (suggests ? kept.str() : "") + (text.size() > kLongest ? "..." : "");
}

Command configShowCommand() {
  return {"config show",
          "Print the options that a command would run with, and where each comes from",
          {"command"},
          {outputOption()},
          [](const Settings& /*settings*/) -> Result<> {
            return fail(Fault::Invalid, "name the command first, as in `config show node list`");
          }};
}

Command showingSettingsOf(Command command) {
  const std::vector<Option> options = command.options;
  if (std::ranges::count(options, "output", &Option::name) == 0)
    command.options.push_back(outputOption());
  command.arguments.clear();
  command.actions.clear();
  command.run = [options](const Settings& settings) -> Result<> {
    TRY_ASSIGN(const std::string output, settings.oneOf("output", {"table", "json"}));
    Table rows{{"OPTION", "ORIGIN", "VALUE"}};
    json::Object all;
    for (const Option& option : options) {
      const std::vector<std::string> values = shownValues(option, settings);
      const std::string text = joinWith(values, ",");
      const std::string origin =
          settings.given(option.name) ? validUtf8(settings.origins.at(option.name)) : "default";
      rows.push_back({option.name, origin, text});
      json::Object& entry = all[option.name].emplace_object();
      entry["value"] = text;
      if (option.kind == Option::Kind::List) entry["value"] = json::arrayOf(values);
      entry["origin"] = origin;
    }
    return print(output == "json" ? json::serialize(all) + "\n" : renderTable(rows));
  };
  return command;
}

}  // namespace postern::cli
