#pragma once

#include <map>

#include "kube/api.h"

namespace postern::kube {

// The key of the taint, with the effect NoSchedule, that a Node has until it is approved.
constexpr std::string_view kQuarantineTaint = "postern/quarantine";

// Labels and taints for a Node.
struct Marks {
  static constexpr size_t kMostOfEach = 32;

  struct Taint {
    std::string key;
    std::string value;
    std::string effect;
    bool operator==(const Taint&) const = default;
  };

  // As kubectl takes them: KEY=VALUE, and KEY[=VALUE]:EFFECT.
  static Result<Marks> parse(const std::vector<std::string>& labels,
                             const std::vector<std::string>& taints);
  static Marks ofQuarantine() { return {{}, {{std::string(kQuarantineTaint), "", "NoSchedule"}}}; }
  // Both as lists of such texts, under "labels" and "taints".
  static Result<Marks> fromJson(const json::Value& object);
  [[nodiscard]] json::Object toJson() const;

  [[nodiscard]] bool empty() const { return labels.empty() && taints.empty(); }
  // With those of the others whose keys it lacks.
  [[nodiscard]] Marks over(const Marks& others) const;
  // Refuses a label that Kubernetes' NodeRestriction keeps from kubelets.
  [[nodiscard]] Result<> vetAsKubelets() const;
  bool operator==(const Marks&) const = default;

  std::map<std::string, std::string> labels;
  std::vector<Taint> taints;
};

enum class IfAbsent : bool { Fail, Make };

// Adds the marks to the Node. A taint that it has keeps its value. The same write takes off the
// labels whose keys are `unwanted`.
Task<Result<>> markNode(Api& api, std::string node, Marks marks, IfAbsent ifAbsent = IfAbsent::Make,
                        std::vector<std::string> unwanted = {});
// One try at that, on the Node as it was read, or null if there was none. Fault::Conflict if that
// is out of date.
Task<Result<>> writeMarks(Api& api, std::string node, json::Value found, Marks marks,
                          std::vector<std::string> unwanted);

}  // namespace postern::kube
