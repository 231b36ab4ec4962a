#include "auth/bearer_token.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/json.h"
#include "base/text.h"

namespace postern::auth {
namespace {

// Without padding.
std::optional<std::string> fromBase64Url(std::string_view text) {
  if (text.find_first_of("+/= \r\n") != std::string_view::npos) return std::nullopt;
  std::string digits(text);
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  return fromBase64(digits);
}

}  // namespace

std::string_view bearerToken(Call& call) {
  const auto parts = cut(trim(call.request.headers.get("authorization")), " ");
  if (!parts || !equalsIgnoringCase(parts->first, "bearer")) return {};
  if (parts->second.starts_with(' ')) {
    call.warnings.emplace_back(
        "the Authorization header has more than one space before its bearer token, and is ignored");
  }
  return parts->second.substr(0, parts->second.find(' '));
}

Result<std::string> takeSubprotocolToken(http::Request& request) {
  constexpr std::string_view kHeader = "sec-websocket-protocol";
  constexpr std::string_view kPrefix = "base64url.bearer.authorization.k8s.io.";
  std::vector<std::string> tokens;
  std::vector<std::string> protocols;
  for (const std::string& value : request.headers.all(kHeader)) {
    for (const std::string_view item : splitList(value)) {
      if (item.starts_with(kPrefix)) {
        tokens.emplace_back(item.substr(kPrefix.size()));
      } else {
        protocols.emplace_back(item);
      }
    }
  }
  if (tokens.empty()) return "";
  request.headers.remove(kHeader);
  if (!protocols.empty()) request.headers.add(kHeader, joinWith(protocols, ", "));
  if (!request.isUpgrade() || !request.headers.lists("upgrade", "websocket")) return "";

  const auto token = fromBase64Url(tokens.front());
  if (tokens.size() > 1 || protocols.empty() || !token || validUtf8(*token) != token) {
    return fail(Fault::Unauthenticated,
                "a WebSocket takes one token, in unpadded base64url, and another subprotocol");
  }
  return *token;
}

std::optional<WallTime> issueTimeOf(std::string_view token) {
  if (std::ranges::count(token, '.') != 2) return std::nullopt;
  const std::vector<std::string_view> parts = splitAt(token, '.');
  // In the JSON form of a signature, the text between two dots need not be what is signed.
  if (!fromBase64Url(parts[0])) return std::nullopt;
  const json::Value claims = json::parse(fromBase64Url(parts[1]).value_or("")).value_or(nullptr);
  const int64_t seconds = json::number(claims, "/iat");
  if (seconds <= 0) return std::nullopt;
  return WallTime(std::chrono::seconds(seconds));
}

}  // namespace postern::auth
