#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <string>

#include "server/admin/routes.h"

namespace postern::admin {

struct NodeSample;

// Writes a series for each node, for a PartedBody. They are apart from the server's own, since a
// fleet has many. A metric's series must stand together, so it first takes each node's figures,
// which are far smaller than their text.
class NodeMetricsWriter {
 public:
  explicit NodeMetricsWriter(AdminContext context) : context_(context) {}

  Task<std::string> next();
  [[nodiscard]] bool isDone() const;

 private:
  AdminContext context_;
  std::shared_ptr<const std::deque<NodeSample>> samples_;
  size_t metric_ = 0;
  size_t written_ = 0;  // Nodes, of this metric.
  bool hasHeading_ = false;
};

}  // namespace postern::admin
