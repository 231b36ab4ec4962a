#include "tenant/sync/node_facts.h"

#include <algorithm>
#include <array>

#include "base/json_edit.h"
#include "base/text.h"
#include "kube/labels.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/pod/refusals.h"

namespace postern::tenant::sync {
namespace {

constexpr auto kShownLabels = std::to_array<std::string_view>(
    {"kubernetes.io/arch", "kubernetes.io/hostname", "kubernetes.io/os",
     "node.kubernetes.io/instance-type", "topology.kubernetes.io/region",
     "topology.kubernetes.io/zone"});
// KEY:EFFECT of each taint that is the host's, with commas between.
constexpr std::string_view kHostTaintsAnnotation = "postern/host-taints";

// Evicting from a node that is away is for the host, which may have given its pods more time.
json::Array taintsIn(const json::Value& onHost) {
  json::Array taints;
  for (json::Value taint : json::items(onHost, "/spec/taints")) {
    const std::string key = json::text(taint, "/key");
    const std::string effect = json::text(taint, "/effect");
    const bool isOfCondition =
        key.starts_with("node.kubernetes.io/") || key.starts_with("postern/");
    if (effect == "PreferNoSchedule" || (effect == "NoExecute" && isOfCondition)) continue;
    json::remove(taint, {"/timeAdded"});
    taints.push_back(std::move(taint));
  }
  return taints;
}

std::string keyAndEffectOf(const json::Value& taint) {
  return json::text(taint, "/key") + ":" + json::text(taint, "/effect");
}

void applyTaints(const json::Value& facts, json::Value& node) {
  json::Array taints = json::items(facts, "/spec/taints");
  std::vector<std::string> hosts;
  for (const json::Value& taint : taints) hosts.push_back(keyAndEffectOf(taint));
  const std::string listed = kube::annotationOf(node, kHostTaintsAnnotation);
  for (const json::Value& taint : json::items(node, "/spec/taints")) {
    const std::string one = keyAndEffectOf(taint);
    if (std::ranges::count(splitList(listed), one) + std::ranges::count(hosts, one) == 0)
      taints.push_back(taint);
  }
  json::put(node, "/spec/taints", taints.empty() ? json::Value() : json::Value(std::move(taints)));
  annotate(node, kHostTaintsAnnotation, joinWith(hosts, ","));
}

}  // namespace

json::Value factsOfNode(const json::Value& onHost,
                        const std::vector<std::string>& protectedTaints) {
  kube::Labels labels = kube::labelsAt(onHost, "/metadata/labels");
  std::erase_if(labels,
                [](const auto& one) { return std::ranges::count(kShownLabels, one.first) == 0; });
  json::Value facts;
  json::put(facts, "/metadata/labels", kube::toJson(labels));
  json::copy(onHost, facts,
             {"/spec/unschedulable", "/status/capacity", "/status/allocatable",
              "/status/nodeInfo/architecture", "/status/nodeInfo/operatingSystem",
              "/status/nodeInfo/kubeletVersion"});
  json::Array conditions;
  for (const json::Value& one : json::items(onHost, "/status/conditions")) {
    if (json::text(one, "/type") != "Ready") continue;
    json::copy(one, conditions.emplace_back(nullptr),
               {"/type", "/status", "/reason", "/lastTransitionTime"});
  }
  json::put(facts, "/status/conditions", std::move(conditions));
  json::Array taints = taintsIn(onHost);
  const auto isProtected = [&](const json::Value& taint) {
    return isProtectedTaint(json::text(taint, "/key"), protectedTaints);
  };
  json::put(facts, "/reserved", std::ranges::any_of(taints, isProtected));
  json::put(facts, "/spec/taints", std::move(taints));
  return facts;
}

bool isForTenants(const json::Value& facts) {
  return !facts.is_null() && !json::flag(facts, "/reserved");
}

void applyFacts(const json::Value& facts, json::Value& node) {
  for (const std::string_view map :
       {"/metadata/labels", "/status/capacity", "/status/allocatable", "/status/nodeInfo"}) {
    kube::Labels entries = kube::labelsAt(facts, map);
    entries.merge(kube::labelsAt(node, map));
    json::put(node, map, kube::toJson(entries));
  }
  json::copy(facts, node, {"/spec/unschedulable", "/status/conditions"});
  applyTaints(facts, node);
}

}  // namespace postern::tenant::sync
