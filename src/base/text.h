#pragma once

#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace postern {

std::string lowerCase(std::string_view text);
bool equalsIgnoringCase(std::string_view a, std::string_view b);

// Drops white space at both ends, and the byte-order mark that some editors put first.
std::string_view trim(std::string_view text);

// The trimmed parts between separators, without the empty ones.
std::vector<std::string_view> splitList(std::string_view text, char separator = ',');

// Every part between separators, as it is.
std::vector<std::string_view> splitAt(std::string_view text, char separator);

// What stands before and after the first separator, if there is one.
std::optional<std::pair<std::string_view, std::string_view>> cut(std::string_view text,
                                                                 std::string_view separator);

std::string joinWith(const std::vector<std::string>& parts, std::string_view separator);

// Someone else's text, made safe for one line of a log, a terminal or a header.
std::string printable(std::string_view text, size_t limit = 1024);

// The same for a person to read: it keeps the letters of other scripts.
std::string readable(std::string_view text, size_t limit);

// For the text of an HTML element.
std::string withoutMarkup(std::string_view text);

// With U+FFFD for each byte that is not part of a UTF-8 character.
std::string validUtf8(std::string text);

// A lower-case RFC 1123 name, as Kubernetes requires of a Node.
bool isDnsName(std::string_view name);

// The whole text as a decimal number that fits T.
template <typename T>
std::optional<T> parseNumber(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.begin(), end, value);
  if (problem != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace postern
