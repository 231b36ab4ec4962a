#pragma once

#include "cli/doctor/node_check.h"

namespace postern::doctor {

// The steps that have the API server dial. They write nothing to the cluster.
class ApiServerSteps {
 public:
  ApiServerSteps(kube::Api& api, const NodeFacts& node) : api_(api), node_(node) {}

  // Whether its dials come to Postern.
  Task<Finding> checkEgress();
  // Whether it and the kubelet accept each other. After checkEgress().
  Task<Finding> checkRequest();

 private:
  Task<Result<std::string>> fetch(std::string path);
  // Null if none can be found.
  Task<json::Value> findRunningPod(bool onNode);
  [[nodiscard]] Finding explainStrayDial(const Error& error) const;

  kube::Api& api_;
  const NodeFacts& node_;
  bool proxiesToNode_ = false;
};

}  // namespace postern::doctor
