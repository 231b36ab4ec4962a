#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace postern {

std::string toHex(std::string_view bytes);
std::optional<std::string> fromHex(std::string_view text);

std::string toBase64(std::string_view bytes);
// Padding is optional, and line breaks are skipped.
std::optional<std::string> fromBase64(std::string_view text);

// Escapes everything but the unreserved characters of RFC 3986.
std::string percentEncode(std::string_view text);
std::optional<std::string> percentDecode(std::string_view text);

}  // namespace postern
