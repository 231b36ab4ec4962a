#include "server/readiness.h"

#include <string>

#include "base/last_failure.h"
#include "base/log.h"
#include "base/text.h"
#include "server/rbac.h"

namespace postern::server {

std::vector<gateway::ReadinessCheck> Readiness::checks(const gateway::Pool* pool) const {
  using gateway::requireThat;
  std::vector<gateway::ReadinessCheck> all{
      {"records", [this] { return dispatcher_.checkRecordsLoaded(); }},
      {"routes", [this] { return dispatcher_.checkReady(); }},
      {"apiserver", [pool] { return pool != nullptr ? pool->checkHealthy() : Result<>(); }},
      {"rbac",
       [this, pool] {
         return requireThat(pool == nullptr || hasRights_,
                            "Postern's rights are not confirmed; the log names any that it lacks");
       }},
      {"shutdown", [this] { return requireThat(!isStopping_, "the server is shutting down"); }},
  };
  if (ssh_ != nullptr) {
    all.push_back({"ssh-nodes", [this] { return ssh_->checkNodeSync(); }});
    all.push_back({"ssh-key", [this] { return ssh_->checkKeySync(); }});
  }
  return all;
}

Task<> Readiness::confirmRights(kube::Api& api, const Config& config) {
  Backoff backoff(500ms, 5s);
  for (LastFailure failure;; co_await sleepFor(backoff.next())) {
    const auto missing = co_await missingRights(api, config);
    if (missing && missing->empty()) break;
    const std::string cause =
        missing ? fmt::format("Postern's user lacks rights that `postern rbac` prints: {}",
                              joinWith(*missing, "; "))
                : "cannot check Postern's rights: " + missing.error().message;
    if (failure.isNew(cause)) log::error("{}", cause);
  }
  hasRights_ = true;
}

}  // namespace postern::server
