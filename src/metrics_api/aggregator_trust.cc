#include "metrics_api/aggregator_trust.h"

#include <algorithm>

#include "base/text.h"
#include "metrics_api/registration.h"

namespace postern::metrics_api {

void AggregatorTrust::use(const json::Value* configMap) {
  authorities_.reset();
  if (configMap == nullptr) return;
  const auto chain = pki::parseChain(json::text(*configMap, "/data/requestheader-client-ca-file"));
  const auto names = json::parse(json::text(*configMap, "/data/requestheader-allowed-names"));
  if (!chain || !names) return;
  authorities_.emplace(*chain);
  names_ = json::texts(*names, "");
}

Result<auth::User> AggregatorTrust::authenticate(const pki::Chain& chain,
                                                 const http::Headers& headers) const {
  if (!authorities_) {
    return fail(Fault::Unavailable,
                "Postern has read no request-header CA from the ConfigMap kube-system/{}",
                kAggregatorTrustName);
  }
  if (chain.empty())
    return fail(Fault::Unauthenticated, "only an API server's proxy client certificate is taken");
  if (const Result<> valid = authorities_->verify(chain, pki::Usage::Client); !valid)
    return valid.error().as(Fault::Unauthenticated).within("the proxy client certificate");
  const std::string name = chain.front().subject().commonName;
  if (!names_.empty() && std::ranges::count(names_, name) == 0) {
    return fail(Fault::Unauthenticated, "--requestheader-allowed-names does not list {}",
                printable(name, 200));
  }
  auth::User user = auth::User::fromHeaders(headers, auth::kFrontProxyHeaders);
  if (user.name.empty()) return fail(Fault::Unauthenticated, "the request names no user");
  user.markAuthenticated();
  return user;
}

}  // namespace postern::metrics_api
