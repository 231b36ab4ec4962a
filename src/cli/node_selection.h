#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "cli/command.h"
#include "kube/api.h"

namespace postern::cli {

// Which nodes `node list` shows, and in what order.
class NodeSelection {
 public:
  static std::vector<Option> options();
  static Result<NodeSelection> from(const Settings& settings);

  [[nodiscard]] bool takesAll() const { return states_.empty() && !hasSelector(); }
  [[nodiscard]] bool hasSelector() const { return !selector_.empty(); }
  // Finds those in the server's list that the selector takes: by the labels of the Node, or else
  // of the record.
  Task<Result<>> matchLabels(kube::Api& api, const json::Value& list);
  [[nodiscard]] bool takes(const json::Value& node) const;
  // The nodes must be in the order of their names, which then settles ties.
  void sort(json::Array& nodes) const;

 private:
  std::vector<std::string> states_;
  std::string selector_;
  std::string order_;
  std::set<std::string> labelled_;
};

}  // namespace postern::cli
