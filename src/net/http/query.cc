#include "net/http/query.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::http {
namespace {

std::optional<std::string> decodeQueryPart(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percentDecode(spaced);
}

}  // namespace

Query::Query(std::string_view target) {
  const auto parts = cut(target, "?");
  if (!parts) return;
  for (const std::string_view pair : splitAt(parts->second, '&')) {
    if (pair.empty() || pair.contains(';')) continue;
    const auto [rawName, rawValue] = cut(pair, "=").value_or(std::pair(pair, std::string_view()));
    auto name = decodeQueryPart(rawName);
    auto value = decodeQueryPart(rawValue);
    if (name && value) pairs_.emplace_back(*std::move(name), *std::move(value));
  }
}

std::optional<std::string_view> Query::get(std::string_view name) const {
  for (const auto& [key, value] : pairs_) {
    if (key == name) return value;
  }
  return std::nullopt;
}

bool Query::lists(std::string_view name, std::string_view value) const {
  return std::ranges::any_of(
      pairs_, [&](const auto& pair) { return pair.first == name && pair.second == value; });
}

}  // namespace postern::http
