#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Kubernetes' selectors, as far as reading a request needs them.
namespace postern::kube {

struct FieldTerm {
  std::string field;
  std::string value;
  bool equal;
};

// In the order that Kubernetes tries them, or nothing if it is malformed.
std::optional<std::vector<FieldTerm>> parseFieldSelector(std::string_view text);

bool isLabelSelector(std::string_view text);

bool isLabelKey(std::string_view text);
bool isLabelValue(std::string_view text);

}  // namespace postern::kube
