#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/rate_limit.h"
#include "kube/watch.h"
#include "routing/directory.h"

namespace postern::routing {

// Keeps a directory's table in step with the cluster's Nodes, Pods and Service ranges, and stores
// the order of rival claims.
class ClusterRoutes {
 public:
  ClusterRoutes(kube::Api& api, SharedDirectory& directory, const std::string& program,
                std::function<void(const std::string& name, bool exists)> onNode);

  // Ends once everything has been listed. The watches go on while this object lives.
  Task<> load();

 private:
  void noteChangeOn(const std::string& node);
  Task<Result<ClaimOrder>> readClaimOrder();
  Task<> keepClaimOrder(ClaimOrder stored);

  kube::Api& api_;
  SharedDirectory& directory_;
  bool isLoaded_ = false;
  Signal changed_;
  std::map<std::string, std::vector<std::string>> logged_;  // By node.
  RateLimit logging_{100, 1};  // A kubelet decides how often there is something to say.
  std::list<kube::Watch> watches_;
  TaskSet running_;
};

}  // namespace postern::routing
