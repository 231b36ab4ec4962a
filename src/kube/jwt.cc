#include "kube/jwt.h"

#include <algorithm>
#include <vector>

#include "base/encoding.h"
#include "base/text.h"

namespace postern::kube {

std::optional<std::string> fromBase64Url(std::string_view text) {
  if (text.find_first_of("+/= \r\n") != std::string_view::npos) return std::nullopt;
  std::string digits(text);
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  return fromBase64(digits);
}

json::Value unverifiedClaimsOf(std::string_view token) {
  if (std::ranges::count(token, '.') != 2) return nullptr;
  const std::vector<std::string_view> parts = splitAt(token, '.');
  // In the JSON form of a signature, the text between two dots need not be what is signed.
  if (!fromBase64Url(parts[0])) return nullptr;
  return json::parse(fromBase64Url(parts[1]).value_or("")).value_or(nullptr);
}

}  // namespace postern::kube
