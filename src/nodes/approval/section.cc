#include "nodes/approval/section.h"

#include <algorithm>

#include "base/text.h"

namespace postern::approval {
namespace {

constexpr size_t kMostEntries = 64;

}  // namespace

Section::Section(const json::Value& map, std::string path, const kube::KeyLines& lines,
                 Result<>& outcome)
    : map_(map), path_(std::move(path)), lines_(lines), outcome_(outcome) {
  if (map.is_null() || map.is_object() || !outcome_) return;
  outcome_ = fail(Fault::Invalid, "{} must be a map of keys and values",
                  path_.empty() ? "a profile" : path_);
}

Section::~Section() {
  if (!map_.is_object()) return;
  for (const auto& entry : map_.get_object()) {
    if (std::ranges::count(known_, std::string_view(entry.key())) > 0) continue;
    if (!hadFailed_) outcome_ = {};  // A misspelt key is the cause of any other error here.
    refuse(printable(entry.key(), 80), "unknown key; those here are " + joinWith(known_, ", ") +
                                           "; the nearest is " +
                                           kube::nearestKey(entry.key(), known_));
    break;
  }
}

std::optional<std::string> Section::text(const std::string& key) {
  const json::Value& value = take(key);
  if (!value.is_null() && !value.is_string()) refuse(key, "it must be one value");
  std::string given = json::text(value, "");
  if (given.empty()) return std::nullopt;
  return given;
}

std::optional<std::vector<std::string>> Section::texts(const std::string& key) {
  const json::Value& value = take(key);
  if (value.is_null()) return std::nullopt;
  std::vector<std::string> all = json::texts(value, "");
  if (!value.is_array() || std::ranges::count(all, "") > 0)
    refuse(key, "it must be a list of values");
  if (all.size() > kMostEntries) refuse(key, fmt::format("it may list at most {}", kMostEntries));
  return all;
}

void Section::read(const std::string& key, std::vector<std::string>& into) {
  into = texts(key).value_or(into);
}

void Section::read(const std::string& key, std::map<std::string, std::string>& into) {
  const json::Value& value = take(key);
  if (value.is_null()) return;
  if (!value.is_object()) return refuse(key, "it must be a map of keys and values");
  into.clear();
  for (const auto& entry : value.get_object()) {
    if (!entry.value().is_string())
      refuse(key, printable(entry.key(), 80) + " must have one value");
    into[entry.key()] = json::text(entry.value(), "");
  }
  if (into.size() > kMostEntries) refuse(key, fmt::format("it may list at most {}", kMostEntries));
}

void Section::read(const std::string& key, bool& into) {
  std::string word = into ? "true" : "false";
  readChoice(key, word, {"true", "false"});
  into = word == "true";
}

void Section::readChoice(const std::string& key, std::string& into,
                         const std::vector<std::string>& choices) {
  const std::string given = text(key).value_or(into);
  into = lowerCase(given);
  if (std::ranges::count(choices, into) > 0) return;
  refuse(key,
         fmt::format("\"{}\" is not one of: {}", printable(given, 80), joinWith(choices, ", ")));
}

void Section::refuse(const std::string& key, const std::string& why) {
  if (!outcome_) return;
  const std::string path = pathOf(key);
  outcome_ = fail(Fault::Invalid, "{}{}: {}", kube::placeOf(lines_, path), path, why);
}

const json::Value& Section::take(const std::string& key) {
  known_.push_back(key);
  return json::at(map_, "/" + key);
}

std::string Section::pathOf(const std::string& key) const {
  return path_.empty() ? key : path_ + "." + key;
}

}  // namespace postern::approval
