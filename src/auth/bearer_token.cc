#include "auth/bearer_token.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "kube/jwt.h"

namespace postern::auth {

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

  const auto token = kube::fromBase64Url(tokens.front());
  if (tokens.size() > 1 || protocols.empty() || !token || validUtf8(*token) != token) {
    return fail(Fault::Unauthenticated,
                "a WebSocket takes one token, in unpadded base64url, and another subprotocol");
  }
  return *token;
}

std::optional<WallTime> issueTimeOf(std::string_view token) {
  const int64_t seconds = json::number(kube::unverifiedClaimsOf(token), "/iat");
  if (seconds <= 0) return std::nullopt;
  return WallTime(std::chrono::seconds(seconds));
}

}  // namespace postern::auth
