#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cli/doctor/node_check.h"

namespace postern::doctor {

// The steps for what a node's pods rely on: the pod network, DNS and metrics. They are the same for
// an administrator and for the node itself, and leave out what the caller has no right to read.
class NetworkSteps {
 public:
  // Runs one host check on the node, and gives its line: `status` and `detail`.
  using Inspect = std::function<Task<Result<json::Value>>(json::Object check)>;

  NetworkSteps(kube::Api& api, const NodeFacts& node, Inspect inspect)
      : api_(api), node_(node), inspect_(std::move(inspect)) {}

  // This must outlive them.
  std::vector<Step> steps();

 private:
  Task<Finding> checkPodNetwork();
  Task<Finding> checkPacketsTo(const json::Value& target);
  Task<Result<json::Value>> listDnsPodsOn(std::string node);
  Task<Finding> checkDns();
  Task<Finding> checkDnsPod();
  Task<Finding> checkKubeletsResolver(std::string address);
  Task<Finding> checkMetrics();

  kube::Api& api_;
  const NodeFacts& node_;
  Inspect inspect_;
};

}  // namespace postern::doctor
