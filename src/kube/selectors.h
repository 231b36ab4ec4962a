#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/labels.h"

// Kubernetes' selectors, as a request's query has them.
namespace postern::kube {

struct FieldTerm {
  std::string field;
  std::string value;
  bool equal;
};

// In the order that Kubernetes tries them, or nothing if it is malformed.
std::optional<std::vector<FieldTerm>> parseFieldSelector(std::string_view text);

struct LabelTerm {
  enum class Relation : uint8_t { Exists, IsAbsent, In, NotIn, Greater, Less };

  [[nodiscard]] bool matches(const Labels& labels) const;

  std::string key;
  Relation relation = Relation::Exists;
  std::vector<std::string> values;
};

// All must match. Nothing if it is malformed.
std::optional<std::vector<LabelTerm>> parseLabelSelector(std::string_view text);

bool isLabelSelector(std::string_view text);

bool isLabelKey(std::string_view text);
bool isLabelValue(std::string_view text);

}  // namespace postern::kube
