#include "tenant/proxy/rules/unsynced.h"

#include <array>

namespace postern::tenant::proxy {
namespace {

struct Unsynced {
  std::string_view group;
  std::string_view resource;  // Empty for all of the group.
  std::string_view consequence;
};

constexpr auto kUnsynced = std::to_array<Unsynced>({
    {"networking.k8s.io", "networkpolicies", "no traffic is filtered by it"},
    {"networking.k8s.io", "ingresses", "the host's ingress controller does not see it"},
    {"networking.k8s.io", "servicecidrs", "the host allocates Service addresses"},
    {"gateway.networking.k8s.io", "", "the host's gateways do not see it"},
    {"discovery.k8s.io", "endpointslices", "no traffic follows it; use Endpoints"},
    {"policy", "poddisruptionbudgets", "the host's evictions do not respect it"},
    {"scheduling.k8s.io", "priorityclasses", "pods run at the host's default priority"},
    {"node.k8s.io", "runtimeclasses", "only the host's runtime classes exist"},
    {"storage.k8s.io", "", "claims use the host's storage"},
    {"snapshot.storage.k8s.io", "", "the host takes no snapshot"},
    {"resource.k8s.io", "", "the host allocates no device by it"},
    {"", "persistentvolumes", "claims are bound to the host's volumes"},
    {"", "nodes", "the host schedules pods by its own Nodes"},
});

}  // namespace

std::string unsyncedWarning(const kube::RequestInfo& info) {
  const bool writes = info.verb == "create" || info.verb == "update" || info.verb == "patch";
  if (!info.isResource || !writes || !info.subresource.empty()) return "";
  for (const auto& [group, resource, consequence] : kUnsynced) {
    if (group != info.group || (!resource.empty() && resource != info.resource)) continue;
    return fmt::format("{} are stored, but not synced to the host cluster: {}", info.resource,
                       consequence);
  }
  return "";
}

}  // namespace postern::tenant::proxy
