#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/time.h"

// The server's diagnosis of a node, as the commands show it. Its words are fleet/diagnosis.cc's.
namespace postern::doctor {

// Of a node as the server describes it. If that sent none, the same rules judge what it did send.
json::Value diagnosisIn(const json::Value& node);
// What it would be if only the node's record counted.
json::Value diagnosisOfRecord(const json::Value& node);

struct NodeDiagnosis {
  NodeDiagnosis(std::string name, const json::Value& diagnosis);

  [[nodiscard]] bool isUnwell() const { return health == "down" || health == "unwell"; }
  // The server knows no more than that, and leaves it to `doctor` to find out.
  [[nodiscard]] bool isVague() const { return cause == "unreachable"; }
  // The worse, the lower.
  [[nodiscard]] size_t rank() const;
  // Such as "down: link-silent".
  [[nodiscard]] std::string heading() const;

  std::string node;
  std::string health;
  std::string cause;
  std::string summary;
  std::string next;
  std::optional<WallTime> since;
  std::string outageId;
  std::string outageSummary;
};

// Such as "5m". Empty for no time.
std::string ageOf(std::optional<WallTime> time);
// The time, and its age.
std::string describeMoment(WallTime time);

// A paragraph for each outage and each other cause, worst first, that names so many of its nodes.
// Safe for a terminal.
std::string describeByCause(const std::vector<NodeDiagnosis>& nodes, size_t mostNames);

}  // namespace postern::doctor
