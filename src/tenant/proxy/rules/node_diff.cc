#include "tenant/proxy/rules/node_diff.h"

#include <algorithm>

#include "base/json_edit.h"
#include "base/text.h"
#include "kube/labels.h"

namespace postern::tenant::proxy {
namespace {

// The JSON merge patch that makes the one map into the other.
json::Object mergePatch(const kube::Labels& from, const kube::Labels& to) {
  json::Object patch;
  for (const auto& [key, value] : from) {
    if (!to.contains(key)) patch[key] = nullptr;
  }
  for (const auto& [key, value] : to) {
    if (const auto old = from.find(key); old == from.end() || old->second != value)
      patch[key] = value;
  }
  return patch;
}

// Roles, node-restriction labels, and the taints of quarantine and the control plane are all here.
bool isReservedKey(std::string_view key) {
  const auto parts = cut(key, "/");
  const std::string domain = "." + std::string(parts ? parts->first : "");
  return domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") ||
         domain.ends_with(".postern") || domain == ".vcluster.loft.sh" ||
         key == "CriticalAddonsOnly";
}

json::Object changesAt(const json::Value& before, const json::Value& after,
                       std::string_view pointer) {
  return mergePatch(kube::labelsAt(before, pointer), kube::labelsAt(after, pointer));
}

json::Array taintsOnlyOn(const json::Value& node, const json::Value& other) {
  json::Array taints;
  for (const json::Value& taint : json::items(node, "/spec/taints")) {
    if (std::ranges::count(json::items(other, "/spec/taints"), taint) == 0) taints.push_back(taint);
  }
  return taints;
}

bool holdsTaintLike(const json::Array& taints, const json::Value& wanted) {
  return std::ranges::any_of(taints, [&](const json::Value& taint) {
    return json::text(taint, "/key") == json::text(wanted, "/key") &&
           json::text(taint, "/effect") == json::text(wanted, "/effect");
  });
}

std::unexpected<Error> hostsOwn(std::string_view what, std::string_view key) {
  return fail(Fault::Forbidden, "a tenant may not change the {} {} of a host's node", what, key);
}

}  // namespace

Result<NodeDiff> NodeDiff::between(const json::Value& before, const json::Value& after,
                                   const std::vector<std::string>& protectedTaints) {
  NodeDiff diff;
  diff.labels_ = changesAt(before, after, "/metadata/labels");
  diff.capacity_ = changesAt(before, after, "/status/capacity");
  diff.oldTaints_ = taintsOnlyOn(before, after);
  diff.newTaints_ = taintsOnlyOn(after, before);
  for (const auto& label : diff.labels_) {
    if (isReservedKey(label.key())) return hostsOwn("label", label.key());
  }
  for (const auto& resource : diff.capacity_) {
    const std::string_view key = resource.key();
    if (!key.contains('/') || isReservedKey(key)) return hostsOwn("capacity", key);
  }
  for (const json::Array* taints : {&diff.oldTaints_, &diff.newTaints_}) {
    for (const json::Value& taint : *taints) {
      const std::string key = json::text(taint, "/key");
      if (isReservedKey(key) || std::ranges::count(protectedTaints, key) > 0)
        return hostsOwn("taint", key);
    }
  }
  return diff;
}

json::Value NodeDiff::patchFor(const json::Value& hostNode) const {
  json::Value patch;
  if (!labels_.empty()) json::put(patch, "/metadata/labels", labels_);
  if (oldTaints_.empty() && newTaints_.empty()) return patch;
  json::Array taints;
  for (const json::Value& taint : json::items(hostNode, "/spec/taints")) {
    if (!holdsTaintLike(oldTaints_, taint) && !holdsTaintLike(newTaints_, taint))
      taints.push_back(taint);
  }
  taints.insert(taints.end(), newTaints_.begin(), newTaints_.end());
  json::put(patch, "/spec/taints", std::move(taints));
  return patch;
}

json::Value NodeDiff::statusPatch() const {
  json::Value patch;
  if (!capacity_.empty()) json::put(patch, "/status/capacity", capacity_);
  return patch;
}

}  // namespace postern::tenant::proxy
