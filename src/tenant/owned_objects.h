#pragma once

#include "kube/kinds.h"
#include "kube/labels.h"

// The objects that `tenant init` makes for a tenant on the host. Each has a label that says whose
// it is, and one without it is never changed or removed.
namespace postern::tenant {

constexpr std::string_view kOwnedByLabel = "postern/tenant";
// Only on the namespaces that hold the tenant's pods. Policies select them by it.
constexpr std::string_view kWorkloadsLabel = "postern/workloads-of";

constexpr std::string_view kRbacPrefix = "/apis/rbac.authorization.k8s.io/v1";
constexpr std::string_view kAdmissionPrefix = "/apis/admissionregistration.k8s.io/v1";
constexpr kube::Kind kAccounts{"/api/v1", "serviceaccounts", "ServiceAccount"};
constexpr kube::Kind kQuotas{"/api/v1", "resourcequotas", "ResourceQuota"};
constexpr kube::Kind kLimitRanges{"/api/v1", "limitranges", "LimitRange"};
constexpr kube::Kind kRoles{kRbacPrefix, "roles", "Role"};
constexpr kube::Kind kRoleBindings{kRbacPrefix, "rolebindings", "RoleBinding"};
constexpr kube::Kind kClusterRoles{kRbacPrefix, "clusterroles", "ClusterRole"};
constexpr kube::Kind kClusterBindings{kRbacPrefix, "clusterrolebindings", "ClusterRoleBinding"};
constexpr kube::Kind kAdmissionPolicies{kAdmissionPrefix, "validatingadmissionpolicies",
                                        "ValidatingAdmissionPolicy"};
constexpr kube::Kind kAdmissionPolicyBindings{kAdmissionPrefix, "validatingadmissionpolicybindings",
                                              "ValidatingAdmissionPolicyBinding"};

struct OwnedObject {
  kube::Kind kind;
  kube::ObjectName name;
};

// Those outside the tenant's namespaces, whether it has them or not. Bindings precede what they
// bind.
std::vector<OwnedObject> clusterScopedObjects(const std::string& tenant);
std::string clusterRoleOf(const std::string& tenant);
std::string workloadRoleOf(const std::string& tenant);
std::string admissionPolicyOf(const std::string& tenant);
std::string priorityPolicyOf(const std::string& tenant);

kube::Labels podSecurityLabels(const std::string& level);

class OwnedObjects {
 public:
  OwnedObjects(kube::Api& host, std::string tenant) : host_(host), tenant_(std::move(tenant)) {}

  // Null if there is none. Fault::Conflict if it is someone else's, and Fault::Unavailable if it is
  // being deleted.
  Task<Result<json::Value>> find(OwnedObject what);
  // Makes it or corrects it. `content` is all but its kind and metadata. It does not ask whose it
  // is: that is for `find`, and all in the tenant's own namespaces is the tenant's.
  Task<Result<>> put(OwnedObject what, json::Value content);
  // Makes the Namespace, or adds these labels and annotations to it if it is the tenant's.
  Task<Result<>> putNamespace(json::Value wanted);
  // Says whether there was one of the tenant's.
  Task<Result<bool>> remove(OwnedObject what);

  [[nodiscard]] std::string selector() const;
  [[nodiscard]] kube::Api& host() const { return host_; }

 private:
  kube::Api& host_;
  std::string tenant_;
};

}  // namespace postern::tenant
