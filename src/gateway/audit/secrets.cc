#include "gateway/audit/secrets.h"

#include "base/encoding.h"
#include "base/text.h"

namespace postern::gateway::audit {

bool bodiesMayHoldSecrets(const Exchange& exchange) {
  const kube::RequestInfo& info = exchange.info;
  const auth::Access access = exchange.route->access;
  return access == auth::Access::Joiner || access == auth::Access::Kubelet ||
         access == auth::Access::ServerToken || access == auth::Access::Peer ||
         exchange.route->checksOwnProof || info.path == "/postern/v1/tokens" ||
         info.resource == "secrets" || info.resource == "tokenreviews" ||
         info.subresource == "token";
}

std::string withoutSecrets(std::string_view target) {
  std::string safe(target.substr(0, target.find('?')));
  // Each pair with the separator before it. Some backends take a semicolon for one.
  for (std::string_view rest = target.substr(safe.size()); !rest.empty();) {
    const std::string_view pair = rest.substr(0, rest.find_first_of("&;", 1));
    rest.remove_prefix(pair.size());
    const std::string rawName(pair.substr(0, pair.find('=')));
    const std::string name = lowerCase(percentDecode(rawName).value_or(rawName));
    const bool secret =
        name.contains("token") || name.contains("password") || name.contains("secret");
    safe += secret ? rawName + "=REDACTED" : std::string(pair);
  }
  return safe;
}

}  // namespace postern::gateway::audit
