#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "async/concurrency.h"
#include "kube/watch.h"

namespace postern::api_cache {

// It keeps no pod on the node, and has Kubernetes evict those that are there at once.
constexpr std::string_view kDismissedTaint = "postern/dismissed";

// The merge patch that gives a pod this grace, or with zero takes it back. Nothing if the pod needs
// no change, or has a toleration of its author's. `defaultSeconds` is the API server's, and is
// corrected by any pod that shows it.
std::optional<json::Object> patchForGrace(const json::Value& pod, Duration grace,
                                          int64_t& defaultSeconds);

// Keeps the pods of a node with a cache bound while it is unreachable, by lengthening their
// toleration of that. It does so ahead of any outage, since Kubernetes ignores a change once its
// timer runs. Every server does the same, and the API server lets one of them win.
class OfflineGrace {
 public:
  // Whether the node's machine is revoked, or is to be replaced.
  using IsDismissed = std::function<bool(const std::string& node)>;

  OfflineGrace(kube::Api& api, Duration grace, IsDismissed isDismissed);

  Task<> run();
  void noteRecordOf(const std::string& node);

 private:
  void onNode(const kube::Watch::Change& change);
  void onPod(const kube::Watch::Change& change);
  void enqueue(const std::string& node);
  [[nodiscard]] Duration graceOf(const std::string& node) const;
  Task<Result<>> reconcilePods(std::string node);
  Task<Result<>> reconcileTaint(std::string node);

  kube::Api& api_;
  Duration grace_;
  IsDismissed isDismissed_;
  std::map<std::string, bool> cached_;  // With whether it has the taint.
  std::set<std::string> due_;
  int64_t defaultSeconds_ = 300;
  bool isDefaultGuessed_ = true;
  Signal changed_;
  kube::Watch nodes_;
  kube::Watch pods_;
  TaskSet watchingPods_;
};

}  // namespace postern::api_cache
