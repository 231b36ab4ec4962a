#pragma once

#include <cstddef>
#include <string>

#include "server/admin/routes.h"

namespace postern::admin {

// Writes a series for each node, for a PartedBody. They are apart from the server's own, since a
// fleet has many. A metric's series must stand together, so it passes the nodes once for each.
class NodeMetricsWriter {
 public:
  explicit NodeMetricsWriter(AdminContext context) : context_(context) {}

  Task<std::string> next();
  [[nodiscard]] bool isDone() const;

 private:
  AdminContext context_;
  size_t metric_ = 0;
  std::string after_;
  bool hasHeading_ = false;
};

}  // namespace postern::admin
