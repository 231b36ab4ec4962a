#include "tenant/proxy/dns_role.h"

#include "base/json_edit.h"
#include "gateway/cluster_objects.h"
#include "tenant/data_dir.h"

namespace postern::tenant::proxy {
namespace {

constexpr std::string_view kDnsRole = R"({
  "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
  "metadata": {"name": "$user"},
  "rules": [
    {"apiGroups": [""], "resources": ["endpoints", "services", "pods", "namespaces"],
     "verbs": ["list", "watch"]},
    {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"],
     "verbs": ["list", "watch"]}]})";
constexpr std::string_view kDnsBinding = R"({
  "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
  "metadata": {"name": "$user"},
  "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "$user"},
  "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "$user"}]})";

Task<Result<>> applyDnsRole(kube::Api& api) {
  const auto apply = [&](std::string_view plural, std::string_view form) {
    return api.apply(
        fmt::format("/apis/rbac.authorization.k8s.io/v1/{}/{}", plural, tenant::kDnsUser),
        json::filledIn(form, {{"user", tenant::kDnsUser}}).as_object());
  };
  CO_TRY(co_await apply("clusterroles", kDnsRole));
  co_return co_await apply("clusterrolebindings", kDnsBinding);
}

}  // namespace

Task<> keepDnsRole(kube::Api& api) {
  Signal never;
  co_await gateway::keep("the DNS server's role", [&] { return applyDnsRole(api); }, never);
}

}  // namespace postern::tenant::proxy
