#include "gateway/priority.h"

namespace postern::gateway {

std::optional<Priority> priorityOf(const auth::User& user, const kube::RequestInfo& info) {
  if (user.inGroup(auth::kMastersGroup)) return std::nullopt;
  if (user.inGroup(auth::kUnauthenticatedGroup)) return Priority::Anonymous;
  if (user.inGroup(auth::kNodesGroup) || user.name == "system:kube-proxy") return Priority::Nodes;
  if (user.name == "system:kube-controller-manager" || user.name == "system:kube-scheduler" ||
      user.name.starts_with("system:serviceaccount:kube-system:")) {
    const bool elects = info.group == "coordination.k8s.io" && info.resource == "leases";
    return elects ? Priority::LeaderElection : Priority::ControlPlane;
  }
  return user.inGroup(auth::kServiceAccountsGroup) ? Priority::ServiceAccounts : Priority::Users;
}

}  // namespace postern::gateway
