#include "tenant/sync/pod/refusals.h"

#include <algorithm>

#include "kube/labels_and_taints.h"

namespace postern::tenant::sync {
namespace {

constexpr std::array<std::string_view, 3> kAlwaysProtected{kube::kQuarantineTaint,
                                                           "node-role.kubernetes.io/control-plane",
                                                           "node-role.kubernetes.io/master"};

// The node mounts the others from wherever they say, outside any NetworkPolicy. hostPath is left to
// Pod Security.
constexpr std::array<std::string_view, 9> kHarmlessVolumes{
    "configMap", "downwardAPI",           "emptyDir",  "ephemeral", "hostPath",
    "image",     "persistentVolumeClaim", "projected", "secret"};

// The kubelet fills the others from the host's own objects and signers.
constexpr std::array<std::string_view, 4> kHarmlessProjections{"configMap", "downwardAPI", "secret",
                                                               "serviceAccountToken"};

constexpr std::array<std::string_view, 5> kHandlers{
    "livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart", "lifecycle/preStop"};

Result<> vetToleration(const json::Value& toleration, const std::vector<std::string>& others) {
  const std::string key = json::text(toleration, "/key");
  if (json::text(toleration, "/effect") == "PreferNoSchedule") return {};
  if (key.empty()) {
    return fail(Fault::Forbidden,
                "a toleration with no key is refused: it covers the taints that keep pods off "
                "quarantined and control-plane nodes");
  }
  if (!isProtectedTaint(key, others)) return {};
  return fail(Fault::Forbidden, "the toleration of {} is refused: those nodes are not for tenants",
              key);
}

Result<> vetVolume(const json::Value& volume, const std::vector<std::string>& allowed) {
  for (const auto& field : volume.as_object()) {
    const std::string_view kind = field.key();
    if (kind == "name" || std::ranges::count(kHarmlessVolumes, kind) > 0) continue;
    if (std::ranges::count(allowed, kind) > 0) continue;
    return fail(Fault::Forbidden,
                "an inline {} volume is refused: use a claim, or ask the host's operator for "
                "--allow-volume",
                kind);
  }
  return {};
}

Result<> vetProjections(const json::Value& volume) {
  for (const json::Value& source : json::items(volume, "/projected/sources")) {
    for (const auto& field : source.as_object()) {
      const std::string_view kind = field.key();
      if (std::ranges::count(kHarmlessProjections, kind) > 0) continue;
      return fail(Fault::Forbidden, "a projected {} is refused: it would be the host's", kind);
    }
  }
  return {};
}

// The kubelet dials these from the node, outside any NetworkPolicy. Pod Security refuses them only
// from Kubernetes 1.34.
Result<> vetHandlers(const json::Value& container) {
  for (const std::string_view handler : kHandlers) {
    for (const std::string_view action : {"httpGet", "tcpSocket"}) {
      if (json::text(container, fmt::format("/{}/{}/host", handler, action)).empty()) continue;
      return fail(Fault::Forbidden,
                  "the host in the {} of container {} is refused: the node would dial it; leave "
                  "it out to reach the pod",
                  handler, json::text(container, "/name"));
    }
  }
  return {};
}

}  // namespace

bool isProtectedTaint(const std::string& key, const std::vector<std::string>& others) {
  return std::ranges::count(kAlwaysProtected, key) + std::ranges::count(others, key) > 0;
}

Result<> vetPodSpec(const json::Value& spec, const Settings& settings) {
  for (const json::Value& toleration : json::items(spec, "/tolerations"))
    TRY(vetToleration(toleration, settings.protectedTaints));
  for (const json::Value& volume : json::items(spec, "/volumes"))
    TRY(vetVolume(volume, settings.allowedVolumes));
  if (json::items(spec, "/resourceClaims").empty()) return {};
  return fail(Fault::Forbidden, "spec.resourceClaims is refused: ResourceClaims are not synced");
}

Result<> vetNewPodSpec(const json::Value& spec) {
  if (!json::text(spec, "/nodeName").empty()) {
    return fail(Fault::Forbidden,
                "spec.nodeName is refused: it would get round the host's scheduler and its "
                "taints; use a nodeSelector");
  }
  for (const json::Value& volume : json::items(spec, "/volumes")) TRY(vetProjections(volume));
  // Such a pod can dial from the node anyway, if Pod Security lets it run.
  if (json::flag(spec, "/hostNetwork")) return {};
  for (const std::string_view list : {"/initContainers", "/containers"}) {
    for (const json::Value& container : json::items(spec, list)) TRY(vetHandlers(container));
  }
  return {};
}

}  // namespace postern::tenant::sync
