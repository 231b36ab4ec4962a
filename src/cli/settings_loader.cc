#include "cli/settings_loader.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "kube/yaml.h"

namespace postern::cli {
namespace {

using Values = std::vector<std::string>;

Values fromVariable(const std::string& name, const Environment& environment) {
  std::string variable = "POSTERN_";
  for (const char c : name) variable += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  const char* value = environment(variable.c_str());
  return value != nullptr && *value != '\0' ? Values{value} : Values();
}

Result<json::Object> readConfigFile(const std::string& path,
                                    const std::set<std::string>& knownKeys) {
  TRY_ASSIGN(const json::Value document, kube::loadYaml(path));
  if (document.is_null()) return json::Object();
  if (!document.is_object()) return fail(Fault::Invalid, "{} must hold lines of key: value", path);
  for (const auto& entry : document.get_object()) {
    if (knownKeys.contains(entry.key())) continue;
    return fail(Fault::Invalid, "{}: \"{}\" is not an option of any command", path,
                printable(entry.key(), 40));
  }
  return document.get_object();
}

Result<Values> fromFile(const Option& option, const json::Object& file) {
  const json::Value* value = file.if_contains(option.name);
  if (value == nullptr || value->is_null()) return Values();
  if (value->is_string()) return Values{json::text(*value, "")};
  const bool isList = option.kind == Option::Kind::List;
  if (isList && value->is_array() &&
      std::ranges::all_of(value->get_array(), std::mem_fn(&json::Value::is_string))) {
    return json::texts(*value, "");
  }
  return fail(Fault::Invalid, "\"{}\" must be {}", option.name,
              isList ? "a list of values" : "one value");
}

Result<Values> normalize(const Option& option, const Values& values) {
  if (option.kind == Option::Kind::Text) return values;
  if (option.kind == Option::Kind::Switch) {
    const std::string word = lowerCase(trim(values.back()));
    if (word == "true" || word == "yes" || word == "1") return Values{"true"};
    if (word == "false" || word == "no" || word == "0") return Values{"false"};
    return fail(Fault::Invalid, "--{} must be true or false", option.name);
  }
  Values items;
  for (const std::string& value : values) {
    for (const auto item : splitList(value)) items.emplace_back(item);
  }
  return items;
}

}  // namespace

Result<Settings> completeSettings(Settings fromFlags, const std::vector<Option>& options,
                                  const std::set<std::string>& knownKeys,
                                  const Environment& environment) {
  Settings settings = std::move(fromFlags);
  const auto flagOrVariable = [&](const std::string& name) {
    return settings.given(name) ? settings.list(name) : fromVariable(name, environment);
  };
  json::Object file;
  const Values path = flagOrVariable("config");
  if (!path.empty()) {
    TRY_ASSIGN(file, readConfigFile(path.back(), knownKeys));
  }
  for (const Option& option : options) {
    const auto filed = fromFile(option, file);
    if (!filed) return filed.error().within("{}", path.back());
    Values values = flagOrVariable(option.name);
    if (values.empty()) values = *filed;
    settings.fallbacks[option.name] = option.fallback;
    if (values.empty()) continue;
    TRY_ASSIGN(values, normalize(option, values));
    settings.set(option.name, std::move(values));
  }
  return settings;
}

}  // namespace postern::cli
