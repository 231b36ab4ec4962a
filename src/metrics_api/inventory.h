#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "kube/kinds.h"
#include "kube/labels.h"

namespace postern::metrics_api {

// A node, or a running pod.
struct Subject {
  static Subject from(const json::Value& object);

  [[nodiscard]] bool isPod() const { return !name.inNamespace.empty(); }

  kube::ObjectName name;
  std::string uid;
  std::string node;  // Whose kubelet measures it.
  kube::Labels labels;
  std::vector<std::string> containers;
};

// An answer holds those that it is about, so that it can be sent while the cluster changes.
using SharedSubject = std::shared_ptr<const Subject>;

// What the API server says there is. No kubelet's report adds to it.
struct Inventory {
  // By "name", or "namespace/name".
  using Subjects = std::map<std::string, SharedSubject, std::less<>>;

  // The object is null if it is gone.
  static void set(Subjects& subjects, const std::string& key, const json::Value* object);

  Subjects nodes;
  Subjects pods;
};

}  // namespace postern::metrics_api
