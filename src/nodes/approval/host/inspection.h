#pragma once

#include <string>

#include "base/error.h"

// nodes/approval/host/ holds the checks that can only run on the node's own machine, and its
// firewall. They block and some need root, so they run in a process of their own, `postern node
// inspect`, which the agent or SSH starts.

namespace postern::host {

struct InspectionOptions {
  std::string kubeletKubeconfig;  // From the agent, if that is what runs the checks.
  bool isUnprivileged = false;
  std::string blackHole;  // From the agent too.
};

// Reads one request from standard input, and prints a line for each of its checks as that ends.
// A check that fails is an answer, and no error. If one overruns its limit, the process exits.
Result<> inspect(const InspectionOptions& options);

}  // namespace postern::host
