#pragma once

#include <string>

#include "auth/credentials/identity.h"
#include "tenant/proxy/clusters.h"

namespace postern::tenant::proxy {

// The admission webhook that the proxy is to the tenant's API server. So it sees each write as it
// would be stored, whoever makes it and however. The syncer checks again, since the tenant's
// administrator can take the webhook away for a moment.
class Webhook {
 public:
  // `address` is where the API server reaches the proxy. The clusters must outlive it.
  Webhook(Clusters& clusters, HostPort address, pki::Chain serverCa);

  [[nodiscard]] bool isCalledBy(const http::Request& request) const;
  Task<http::Response> serve(const auth::Peer& peer, http::Request& request);

  // Keeps the tenant's API server calling it, and the proxy for metrics.k8s.io. For ever.
  Task<> keepRegistered();
  // Once the API server has called it, or has had time to.
  Task<> untilTried() { return tried_.wait(); }
  [[nodiscard]] bool wasTried() const { return tried_.isOpen(); }

 private:
  Task<Result<>> registerAll();
  Task<Result<>> awaitCall();

  Clusters& clusters_;
  HostPort address_;
  std::string caBundle_;
  std::string path_;  // Only the tenant's administrators can read it.
  uint64_t calls_ = 0;
  Latch tried_;
};

}  // namespace postern::tenant::proxy
