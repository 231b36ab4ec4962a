#include "gateway/audit/secrets.h"

#include "base/encoding.h"
#include "base/text.h"

namespace postern::gateway::audit {

bool bodiesMayHoldSecrets(const Exchange& exchange) {
  const kube::RequestInfo& info = exchange.info;
  const auth::Access access = exchange.route->access;
  return access == auth::Access::Joiner || access == auth::Access::Kubelet ||
         info.resource == "secrets" || info.resource == "tokenreviews" ||
         info.subresource == "token";
}

std::string withoutSecrets(std::string_view target) {
  const auto parts = cut(target, "?");
  if (!parts) return std::string(target);
  std::vector<std::string> pairs;
  for (const std::string_view pair : splitAt(parts->second, '&')) {
    const std::string rawName(pair.substr(0, pair.find('=')));
    const std::string name = lowerCase(percentDecode(rawName).value_or(rawName));
    const bool secret =
        name.contains("token") || name.contains("password") || name.contains("secret");
    pairs.push_back(secret ? rawName + "=REDACTED" : std::string(pair));
  }
  return fmt::format("{}?{}", parts->first, joinWith(pairs, "&"));
}

}  // namespace postern::gateway::audit
