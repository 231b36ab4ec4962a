#include "tenant/proxy/serving.h"

#include <cstdlib>

namespace postern::tenant::proxy {

Result<> Serving::refresh() {
  std::vector<std::string> hosts = config_.tlsNames;
  hosts.push_back(config_.listen.host);
  if (const char* podAddress = std::getenv("POD_IP")) hosts.emplace_back(podAddress);
  pki::Subject wanted =
      servingSubject(tenantSpec_, std::move(hosts), syncer_.apiService(), syncer_.nodes());
  const pki::Authority& authority = credentials_.tenant.value().data.serverCa;
  if (leaf_ && wanted == subject_ && leaf_->isSignedBy(authority.bundle().front()) &&
      !authority.shouldRenew(*leaf_)) {
    return {};
  }
  const pki::Credential issued =
      authority.issueWithNewKey(wanted, pki::Usage::Server, config_.certificateLifetime);
  TRY_ASSIGN(context_, tls::Context::forServer(issued, {"h2", "http/1.1"}));
  leaf_ = issued.chain.front();
  subject_ = std::move(wanted);
  log::info("issued the serving certificate, for {} names and {} addresses, until {}",
            subject_.dnsNames.size(), subject_.addresses.size(), formatTime(expiry()));
  return {};
}

Task<> Serving::follow() {
  const Duration pause = std::min<Duration>(config_.certificateLifetime / 30, 1min);
  for (;; co_await untilNotified(syncer_.addressesChanged(), pause)) {
    if (const auto done = refresh(); !done)
      log::warning("cannot issue the serving certificate: {}", done.error().message);
  }
}

}  // namespace postern::tenant::proxy
