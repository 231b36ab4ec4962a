#include "cli/settings_loader.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "kube/yaml.h"

namespace postern::cli {
namespace {

// What one source says of an option. With no values, it says nothing.
struct GivenValues {
  std::vector<std::string> values;
  std::string origin;
};

constexpr std::string_view kVariablePrefix = "POSTERN_";

std::string variableFor(const std::string& option) {
  std::string variable(kVariablePrefix);
  for (const char c : option) variable += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return variable;
}

// Kubernetes gives each pod such variables for every Service in its namespace. One named
// postern-advertise sets POSTERN_ADVERTISE_PORT=tcp://10.43.0.9:6443.
bool describesService(std::string_view variable, std::string_view value) {
  if (variable.ends_with("_SERVICE_HOST") || variable.contains("_SERVICE_PORT")) return true;
  const auto port = cut(variable, "_PORT_");
  if (port && !port->second.empty() && std::isdigit(static_cast<uint8_t>(port->second[0])) != 0)
    return true;
  return variable.ends_with("_PORT") && value.contains("://");
}

GivenValues fromVariable(const std::string& name, const Environment& environment) {
  const std::string variable = variableFor(name);
  const char* given = environment(variable.c_str());
  // A file of variables may have had CRLF line ends.
  const std::string value(trim(given != nullptr ? given : ""));
  if (describesService(variable, value)) return {};
  return value.empty() ? GivenValues() : GivenValues{{value}, "variable " + variable};
}

class ConfigFile {
 public:
  Result<> read(const std::string& path, const KnownKeys& knownKeys,
                const std::vector<Option>& options) {
    path_ = path;
    TRY_ASSIGN(document_, kube::loadYaml(path, &lines_));
    if (document_.is_null()) return {};
    if (!document_.is_object())
      return fail(Fault::Invalid, "{} must hold lines of key: value", path);
    for (const auto& entry : document_.get_object()) {
      const std::string key = entry.key();
      if (key == "config") return fail(Fault::Invalid, "{}a file cannot name another", at(key));
      if (std::ranges::count(options, key, &Option::name) > 0) continue;
      const std::set<std::string> others = knownKeys();
      if (others.contains(key)) continue;
      // Of two that are as near, this command's own comes first.
      std::vector<std::string> known(options.size());
      std::ranges::transform(options, known.begin(), &Option::name);
      known.insert(known.end(), others.begin(), others.end());
      return fail(Fault::Invalid, "{}\"{}\" is not an option of any command; the nearest is \"{}\"",
                  at(key), printable(key, 40), kube::nearestKey(key, known));
    }
    return {};
  }

  [[nodiscard]] Result<GivenValues> valuesOf(const Option& option) const {
    const json::Value& value = json::at(document_, "/" + option.name);
    if (value.is_null()) return GivenValues();
    const auto line = lines_.find(option.name);
    const std::string origin =
        "file " + path_ + (line == lines_.end() ? "" : fmt::format(":{}", line->second));
    if (value.is_string()) return GivenValues{{json::text(value, "")}, origin};
    const bool isList = option.kind == Option::Kind::List;
    if (isList && value.is_array() &&
        std::ranges::all_of(value.get_array(), std::mem_fn(&json::Value::is_string))) {
      return GivenValues{json::texts(value, ""), origin};
    }
    return fail(Fault::Invalid, "{}\"{}\" must be {}", at(option.name), option.name,
                isList ? "a list of values" : "one value");
  }

 private:
  [[nodiscard]] std::string at(const std::string& key) const {
    return path_ + ": " + kube::placeOf(lines_, key);
  }

  std::string path_;
  json::Value document_;
  kube::KeyLines lines_;
};

// No shell expands a ~ in a file, or after --flag=.
std::string withHome(const std::string& name, std::string value, const Environment& environment) {
  constexpr std::array kPathEndings{"dir",  "file", "config",      "socket",
                                    "path", "log",  "known-hosts", "root"};
  const auto ends = [&](const char* ending) { return name.ends_with(ending); };
  if (!value.starts_with("~/") || std::ranges::none_of(kPathEndings, ends)) return value;
  const char* home = environment("HOME");
  return home == nullptr || *home == '\0' ? value : home + value.substr(1);
}

Result<std::vector<std::string>> normalize(const Option& option, const GivenValues& given,
                                           const Environment& environment) {
  std::vector<std::string> values;
  if (option.kind == Option::Kind::Switch) {
    const std::string word = lowerCase(trim(given.values.back()));
    const bool isOn = word == "true" || word == "yes" || word == "on" || word == "1";
    if (!isOn && word != "false" && word != "no" && word != "off" && word != "0")
      return fail(Fault::Invalid, "--{} must be true or false ({})", option.name, given.origin);
    values.emplace_back(isOn ? "true" : "false");
    return values;
  }
  for (const std::string& value : given.values) {
    if (option.kind == Option::Kind::Text) {
      values.push_back(withHome(option.name, value, environment));
    } else {
      for (const auto item : splitList(value)) values.emplace_back(item);
    }
  }
  return values;
}

}  // namespace

Result<Settings> completeSettings(Settings fromFlags, const std::vector<Option>& options,
                                  const KnownKeys& knownKeys, const Environment& environment) {
  Settings settings = std::move(fromFlags);
  const auto flagOrVariable = [&](const std::string& name) {
    return settings.given(name) ? GivenValues{settings.list(name), "flag"}
                                : fromVariable(name, environment);
  };
  ConfigFile file;
  if (const auto path = flagOrVariable("config").values; !path.empty())
    TRY(file.read(withHome("config", path.back(), environment), knownKeys, options));
  for (const Option& option : options) {
    TRY_ASSIGN(GivenValues filed, file.valuesOf(option));
    GivenValues given = flagOrVariable(option.name);
    if (given.values.empty()) given = std::move(filed);
    settings.fallbacks[option.name] = option.fallback;
    // An empty list in the file has an origin too, by which `tenant init` empties a stored one.
    if (!given.origin.empty()) settings.origins[option.name] = given.origin;
    if (given.values.empty()) continue;
    TRY_ASSIGN(auto values, normalize(option, given, environment));
    settings.set(option.name, std::move(values));
  }
  return settings;
}

Result<> checkVariableNames(const char* const* variables, const std::vector<Option>& options,
                            const KnownKeys& knownKeys) {
  for (; *variables != nullptr; ++variables) {
    const auto entry = cut(*variables, "=");
    if (!entry || !entry->first.starts_with(kVariablePrefix)) continue;
    const std::string_view variable = entry->first;
    if (trim(entry->second).empty() || describesService(variable, entry->second)) continue;

    const std::string_view key = variable.substr(kVariablePrefix.size());
    std::vector<std::string> near;
    for (const Option& option : options) {
      if (kube::isMisspelling(key, option.name)) near.push_back(option.name);
    }
    const auto isNamed = [&](const std::string& name) { return variableFor(name) == variable; };
    if (near.empty() || std::ranges::any_of(near, isNamed) ||
        std::ranges::any_of(knownKeys(), isNamed))
      continue;
    return fail(Fault::Invalid, "the variable {} names no option; the nearest is {}",
                printable(variable, 80), variableFor(kube::nearestKey(key, near)));
  }
  return {};
}

}  // namespace postern::cli
