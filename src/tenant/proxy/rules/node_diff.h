#pragma once

#include <string>
#include <vector>

#include "base/json.h"

namespace postern::tenant::proxy {

// What one write changes in the labels, taints and capacity of a tenant's Node. Only that reaches
// the host's Node, which has much that the tenant's lacks.
class NodeDiff {
 public:
  // Refuses a change to what Kubernetes, Postern or the host's operator decide by.
  static Result<NodeDiff> between(const json::Value& before, const json::Value& after,
                                  const std::vector<std::string>& protectedTaints);

  [[nodiscard]] bool empty() const {
    return labels_.empty() && capacity_.empty() && oldTaints_.empty() && newTaints_.empty();
  }
  // Merge patches for the host's Node and for its status. Null if there is nothing to write.
  [[nodiscard]] json::Value patchFor(const json::Value& hostNode) const;
  [[nodiscard]] json::Value statusPatch() const;

 private:
  json::Object labels_;  // Null for one that is removed.
  json::Object capacity_;
  json::Array oldTaints_;
  json::Array newTaints_;
};

}  // namespace postern::tenant::proxy
