#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace postern::http {

// Decodes one HPACK string (RFC 7541, 5.2). nghttp2 does not export its own decoder.
std::optional<std::string> decodeHuffman(std::string_view encoded);

}  // namespace postern::http
