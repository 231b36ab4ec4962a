#include "tenant/sync/allowed_keys.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "kube/selectors.h"
#include "tenant/names.h"

namespace postern::tenant::sync {
namespace {

// Kubernetes itself reads these, and each bears only on its own object.
constexpr auto kHarmlessAnnotations = std::to_array<std::string_view>(
    {"container.apparmor.security.beta.kubernetes.io/*", "kubernetes.io/egress-bandwidth",
     "kubernetes.io/ingress-bandwidth", "service.kubernetes.io/topology-aware-hints",
     "service.kubernetes.io/topology-mode", "volume.beta.kubernetes.io/storage-class",
     "service.beta.kubernetes.io/load-balancer-source-ranges"});

// With these values they keep a cloud's load balancer off the internet, so to leave one out would
// publish the Service.
constexpr auto kKeepingPrivate = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"cloud.google.com/load-balancer-type", "internal"},
     {"networking.gke.io/load-balancer-type", "internal"},
     {"service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type", "intranet"},
     {"service.beta.kubernetes.io/aws-load-balancer-internal", "0.0.0.0/0"},
     {"service.beta.kubernetes.io/aws-load-balancer-internal", "true"},
     {"service.beta.kubernetes.io/aws-load-balancer-scheme", "internal"},
     {"service.beta.kubernetes.io/azure-load-balancer-internal", "true"},
     {"service.beta.kubernetes.io/oci-load-balancer-internal", "true"},
     {"service.beta.kubernetes.io/openstack-internal-load-balancer", "true"},
     {"service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type", "private"}});

// The first repeats the object, and the others would mislead the host's volume controllers.
constexpr auto kNeverPassed = std::to_array<std::string_view>(
    {"kubectl.kubernetes.io/last-applied-configuration", "pv.kubernetes.io/*",
     "volume.kubernetes.io/*", "volume.beta.kubernetes.io/storage-provisioner"});

constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"batch.kubernetes.io/*", "checksum/*", "controller.kubernetes.io/*",
     "endpoints.kubernetes.io/*", "helm.sh/*", "kubectl.kubernetes.io/*",
     "kubernetes.io/change-cause", "kubernetes.io/description", "kubernetes.io/limit-ranger",
     "kubernetes.io/service-account.*", "meta.helm.sh/*"});

// By these a pod could choose its address, or get an interface that no NetworkPolicy covers.
constexpr std::array<std::string_view, 7> kNetworkPlugins{
    "cni.cncf.io", "multus-cni.io",     "projectcalico.org", "cilium.io",
    "ovn.org",     "ovn.kubernetes.io", "vpc.amazonaws.com"};

bool matchesAny(std::string_view key, const auto& patterns) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? key.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : key == pattern;
  });
}

bool isOfNetworkPlugin(std::string_view key) {
  const std::string_view domain = key.substr(0, key.find('/'));
  return std::ranges::any_of(kNetworkPlugins,
                             [&](std::string_view plugin) { return domain.ends_with(plugin); });
}

}  // namespace

bool isKeyPattern(std::string_view pattern) {
  std::string key(pattern);
  if (key.ends_with('*')) key.back() = 'a';
  return kube::isLabelKey(key);
}

bool isMark(std::string_view key) {
  return key.starts_with(tenant::kMarkPrefix) || key.starts_with("postern/");
}

bool isAllowedLabel(std::string_view key, const std::vector<std::string>& patterns) {
  return !isMark(key) && matchesAny(key, patterns);
}

bool isAllowedAnnotation(std::string_view key, std::string_view value,
                         const std::vector<std::string>& patterns) {
  const auto isThis = [&](const auto& each) {
    return key == each.first && equalsIgnoringCase(value, each.second);
  };
  if (std::ranges::any_of(kKeepingPrivate, isThis)) return true;
  if (isMark(key) || matchesAny(key, kNeverPassed)) return false;
  if (isOfNetworkPlugin(key)) return std::ranges::count(patterns, key) > 0;
  return matchesAny(key, kHarmlessAnnotations) || matchesAny(key, patterns);
}

bool isBookkeeping(std::string_view annotation) {
  return isMark(annotation) || matchesAny(annotation, kNeverPassed) ||
         matchesAny(annotation, kBookkeeping);
}

}  // namespace postern::tenant::sync
