#include "cli/command.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/file.h"
#include "base/text.h"

namespace postern::cli {

bool Settings::given(const std::string& name) const { return values_.contains(name); }

std::string Settings::text(const std::string& name) const {
  const std::vector<std::string> all = list(name);
  return all.empty() ? "" : all.back();
}

std::vector<std::string> Settings::list(const std::string& name) const {
  if (given(name)) return values_.at(name);
  const auto fallback = fallbacks.find(name);
  if (fallback == fallbacks.end() || fallback->second.empty()) return {};
  return {fallback->second};
}

Result<unsigned> Settings::number(const std::string& name, unsigned least, unsigned most) const {
  const auto value = parseNumber<unsigned>(text(name));
  if (value && *value >= least && *value <= most) return *value;
  return fail(Fault::Invalid, "--{}: \"{}\" is not a number from {} to {}", name, text(name), least,
              most);
}

Result<std::string> Settings::oneOf(const std::string& name,
                                    const std::vector<std::string>& choices) const {
  if (std::ranges::count(choices, text(name)) > 0) return text(name);
  return fail(Fault::Invalid, "--{}: \"{}\" is not one of: {}", name, text(name),
              joinWith(choices, ", "));
}

std::vector<Option> bySubject(std::vector<OptionGroup> groups) {
  std::vector<Option> all;
  for (OptionGroup& group : groups) {
    for (Option& option : group.options) {
      option.subject = group.subject;
      all.push_back(std::move(option));
    }
  }
  return all;
}

std::set<std::string> optionNamesOf(const std::vector<Command>& commands) {
  std::set<std::string> names;
  for (const Command& command : commands) {
    for (const Option& option : command.options) names.insert(option.name);
  }
  return names;
}

Option dataDirOption() {
  const char* home = std::getenv("HOME");
  const bool system = ::geteuid() == 0 || home == nullptr;
  return {"data-dir", "Folder that holds Postern's state",
          system ? "/var/lib/postern" : std::string(home) + "/.local/state/postern"};
}

Option programOption() {
  return {"program", "The name in the server's routes and headers: k3s, k8e or rke2", "k3s"};
}

Result<std::string> programFrom(const Settings& settings) {
  return settings.oneOf("program", {"k3s", "k8e", "rke2"});
}

Option contextOption() { return {"context", "The kubeconfig's context, if not its current one"}; }

Option outputOption() { return {"output", "table or json", "table", Option::Kind::Text, "-o"}; }

Result<Url> parseServerUrl(const std::string& text) {
  TRY_ASSIGN(Url url, Url::parse(text));
  if (url.secure && url.userinfo.empty()) return url;
  return fail(Fault::Invalid, "the URL must look like https://HOST:PORT");
}

Result<Duration> parseTimeLimit(const std::string& text) {
  TRY_ASSIGN(const Duration limit, parseDuration(text));
  if (limit < 100ms) return fail(Fault::Invalid, "it must be 100ms or more");
  return limit;
}

Result<> print(std::string_view text) {
  const auto written = writeAll(STDOUT_FILENO, text);
  if (!written) return written.error().within("writing to standard output");
  return {};
}

}  // namespace postern::cli
