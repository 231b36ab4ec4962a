#pragma once

#include <atomic>
#include <vector>

#include "gateway/operations_routes.h"
#include "gateway/upstream/pool.h"
#include "routing/dial_dispatcher.h"
#include "routing/ssh_connector.h"
#include "server/config.h"

namespace postern::server {

// Whether the server should be sent requests, as its readiness route tells.
class Readiness {
 public:
  // Both must outlive it. `ssh` is null if SSH is not used.
  Readiness(const routing::DialDispatcher& dispatcher, const routing::SshConnector* ssh)
      : dispatcher_(dispatcher), ssh_(ssh) {}

  // For the loop whose pool that is. It is null with no Kubernetes.
  [[nodiscard]] std::vector<gateway::ReadinessCheck> checks(const gateway::Pool* pool) const;

  // Ends once Postern's user has every right that it needs, and logs those that it lacks.
  Task<> confirmRights(kube::Api& api, const Config& config);
  void noteStopping() { isStopping_ = true; }

 private:
  const routing::DialDispatcher& dispatcher_;
  const routing::SshConnector* ssh_;
  std::atomic<bool> hasRights_ = false;
  std::atomic<bool> isStopping_ = false;
};

}  // namespace postern::server
