#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "kube/yaml_keys.h"

namespace postern::approval {

// Reads one map of a YAML document strictly, since a misspelt key would silently drop a check. A
// key that is absent or empty leaves its default. The first error stays in `outcome`, with the
// key's line and path; a key that nothing has asked for is one, once the section is destroyed.
class Section {
 public:
  Section(const json::Value& map, std::string path, const kube::KeyLines& lines, Result<>& outcome);
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  ~Section();

  Section section(const std::string& key) { return {take(key), pathOf(key), lines_, outcome_}; }

  std::optional<std::string> text(const std::string& key);
  std::optional<std::vector<std::string>> texts(const std::string& key);

  void read(const std::string& key, std::string& into) { into = text(key).value_or(into); }
  void read(const std::string& key, std::vector<std::string>& into);
  void read(const std::string& key, std::map<std::string, std::string>& into);
  void read(const std::string& key, bool& into);
  void readChoice(const std::string& key, std::string& into,
                  const std::vector<std::string>& choices);

  template <typename T, typename Parse>
  void read(const std::string& key, T& into, Parse parse) {
    const auto given = text(key);
    if (!given) return;
    if (auto parsed = parse(*given); check(key, parsed)) into = *std::move(parsed);
  }
  template <typename T, typename Parse>
  void readEach(const std::string& key, std::vector<T>& into, Parse parse) {
    for (const std::string& given : texts(key).value_or(std::vector<std::string>())) {
      if (auto parsed = parse(given); check(key, parsed)) into.push_back(*std::move(parsed));
    }
  }

  template <typename T>
  bool check(const std::string& key, const Result<T>& result) {
    if (!result) refuse(key, result.error().message);
    return result.has_value();
  }
  void refuse(const std::string& key, const std::string& why);

 private:
  const json::Value& take(const std::string& key);
  [[nodiscard]] std::string pathOf(const std::string& key) const;

  const json::Value& map_;
  std::string path_;
  const kube::KeyLines& lines_;
  Result<>& outcome_;
  bool hadFailed_ = !outcome_;
  std::vector<std::string> known_;
};

}  // namespace postern::approval
