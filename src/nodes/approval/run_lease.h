#pragma once

#include <set>
#include <string>

#include "kube/api.h"

namespace postern::approval {

// A run holds a Lease for its node while it lives. That keeps a second run off the node, and tells
// others that its temporary objects are not left over.
class RunLease {
 public:
  RunLease(kube::Api& api, std::string run, const std::string& node);

  Task<Result<>> take();
  // Renews it, and ends if it is lost.
  Task<Error> keep();
  Task<Result<>> release();

  // Deletes the Leases that are not being renewed. It watches them, so no clocks need agree.
  static Task<Result<>> releaseDead(kube::Api& api);
  static Task<Result<std::set<std::string>>> liveRuns(kube::Api& api);
  static Task<Result<std::set<std::string>>> nodesUnderTest(kube::Api& api);

 private:
  kube::Api& api_;
  std::string run_;
  std::string node_;
  std::string name_;
  std::string uid_;
};

}  // namespace postern::approval
