#include "kube/cache/json_slices.h"

#include <algorithm>
#include <cstddef>

#include "base/text.h"

namespace postern::kube::cache::json_slices {
namespace {

// Just past the quote that ends the string which starts at `at`, or else past the text's end.
size_t endOfString(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] == '\\') ++at;
  }
  return at + 1;
}

// What stands between the outer brackets, cut at its own commas.
std::optional<std::vector<std::string_view>> partsOf(std::string_view text, char open, char close) {
  text = trim(text);
  if (!text.starts_with(open) || !text.ends_with(close)) return std::nullopt;
  text = trim(text.substr(1, text.size() - 2));
  std::vector<std::string_view> parts;
  size_t start = 0;
  size_t at = 0;
  ptrdiff_t depth = 0;
  while (at < text.size() && depth >= 0) {
    const char next = text[at];
    if (next == '{' || next == '[') ++depth;
    if (next == '}' || next == ']') --depth;
    if (next == ',' && depth == 0) {
      parts.push_back(trim(text.substr(start, at - start)));
      start = at + 1;
    }
    at = next == '"' ? endOfString(text, at) : at + 1;
  }
  if (depth != 0 || at != text.size()) return std::nullopt;
  if (!text.empty()) parts.push_back(trim(text.substr(start)));
  return std::ranges::count(parts, "") == 0 ? std::optional(parts) : std::nullopt;
}

}  // namespace

std::optional<Members> membersOf(std::string_view object) {
  const auto parts = partsOf(object, '{', '}');
  if (!parts) return std::nullopt;
  Members members;
  for (const std::string_view part : *parts) {
    if (!part.starts_with('"')) return std::nullopt;
    const size_t end = endOfString(part, 0);
    const std::string_view rest = trim(part.substr(end));
    if (!rest.starts_with(':') || rest.size() == 1) return std::nullopt;
    members.push_back({part.substr(1, end - 2), trim(rest.substr(1))});
  }
  return members;
}

std::optional<std::vector<std::string_view>> elementsOf(std::string_view array) {
  return partsOf(array, '[', ']');
}

std::string_view valueOf(const Members& members, std::string_view name) {
  const auto found = std::ranges::find(members, name, &Member::name);
  return found != members.end() ? found->value : "";
}

}  // namespace postern::kube::cache::json_slices
