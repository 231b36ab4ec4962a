#pragma once

#include <map>

#include "kube/api.h"

namespace postern::kube {

// The key of the taint, with the effect NoSchedule, that a Node has until it is approved.
constexpr std::string_view kQuarantineTaint = "postern/quarantine";

// Labels and taints for a Node.
struct LabelsAndTaints {
  static constexpr size_t kMostOfEach = 32;

  struct Taint {
    std::string key;
    std::string value;
    std::string effect;
    bool operator==(const Taint&) const = default;
  };

  // As kubectl takes them: KEY=VALUE, and KEY[=VALUE]:EFFECT.
  static Result<LabelsAndTaints> parse(const std::vector<std::string>& labels,
                                       const std::vector<std::string>& taints);
  static LabelsAndTaints ofQuarantine() {
    return {{}, {{std::string(kQuarantineTaint), "", "NoSchedule"}}};
  }
  // Both as lists of such texts, under "labels" and "taints".
  static Result<LabelsAndTaints> fromJson(const json::Value& object);
  [[nodiscard]] json::Object toJson() const;

  [[nodiscard]] bool empty() const { return labels.empty() && taints.empty(); }
  // With those of the others whose keys it lacks.
  [[nodiscard]] LabelsAndTaints over(const LabelsAndTaints& others) const;
  // Refuses a label that Kubernetes' NodeRestriction keeps from kubelets.
  [[nodiscard]] Result<> vetAsKubelets() const;
  bool operator==(const LabelsAndTaints&) const = default;

  std::map<std::string, std::string> labels;
  std::vector<Taint> taints;
};

enum class IfAbsent : bool { Fail, Make };

// Adds the labels and taints to the Node. A taint that it has keeps its value. The same write takes
// off the labels whose keys are `unwanted`.
Task<Result<>> labelAndTaintNode(Api& api, std::string node, LabelsAndTaints labelsAndTaints,
                                 IfAbsent ifAbsent = IfAbsent::Make,
                                 std::vector<std::string> unwanted = {});
// One try at that, on the Node as it was read, or null if there was none. Fault::Conflict if that
// is out of date.
Task<Result<>> writeLabelsAndTaints(Api& api, std::string node, json::Value found,
                                    LabelsAndTaints labelsAndTaints,
                                    std::vector<std::string> unwanted);

}  // namespace postern::kube
