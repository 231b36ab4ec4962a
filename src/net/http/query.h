#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::http {

// A target's query, read as Go reads it: a pair with a semicolon or a bad escape is skipped.
class Query {
 public:
  explicit Query(std::string_view target);

  // The first value.
  [[nodiscard]] std::optional<std::string_view> get(std::string_view name) const;
  [[nodiscard]] bool lists(std::string_view name, std::string_view value) const;

 private:
  std::vector<std::pair<std::string, std::string>> pairs_;
};

}  // namespace postern::http
