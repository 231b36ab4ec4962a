#pragma once

#include <map>
#include <string>

#include "nodes/join/server/claim_rules.h"
#include "nodes/join/server/node_labeler.h"

namespace postern::join {

// Moves claims from the server's disk into the cluster's records. They were made while the API
// server was away, or before the server had one. Lives on the control loop.
class DiskClaims {
 public:
  DiskClaims(const JoinContext& context, ClaimRules& rules, NodeLabeler& labeler)
      : context_(context), rules_(rules), labeler_(labeler) {}

  // These two need the records and the table loaded. The second never ends.
  Task<> moveAll();
  Task<> moveForEver();

 private:
  Task<Result<>> moveClaim(store::SharedRecord claim);
  // Fault::Forbidden if it cannot stand.
  Task<Result<>> carryOver(store::NodeRecord claim);

  const JoinContext& context_;
  ClaimRules& rules_;
  NodeLabeler& labeler_;
  std::map<std::string, std::string> complaints_;
};

}  // namespace postern::join
