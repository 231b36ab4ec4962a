#include "kube/token_text.h"

#include <algorithm>

#include "base/text.h"

namespace postern::kube {

Result<std::string> tokenAsWritten(std::string_view text) {
  const std::string_view token = trim(text);
  if (std::ranges::none_of(token, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
    return std::string(token);
  return fail(Fault::Invalid, "the token has a control character in it");
}

Result<std::string> bareToken(std::string_view text) {
  const std::string_view token = trim(text);
  if (token.contains('\0'))
    return fail(Fault::Invalid, "the token has NUL bytes, as UTF-16 has; save it as UTF-8");
  if (token.contains('\n') || token.contains('\r')) {
    return fail(Fault::Invalid,
                "the token has several lines, as with a comment, a code fence or a second one");
  }
  if (token.find_first_of("\"'`") == 0) return fail(Fault::Invalid, "the token is in quotes");
  if (token.contains(' ')) return fail(Fault::Invalid, "the token has a space in it");
  if (std::ranges::any_of(token, [](unsigned char c) { return c >= 0x80; })) {
    return fail(Fault::Invalid,
                "the token has a character outside ASCII, such as a curly quote or a non-breaking "
                "space");
  }
  return tokenAsWritten(token);
}

}  // namespace postern::kube
