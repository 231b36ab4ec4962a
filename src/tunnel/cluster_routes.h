#pragma once

#include <functional>
#include <list>
#include <string>

#include "kube/watch.h"
#include "tunnel/routing_table.h"

namespace postern::tunnel {

// Keeps a routing table in step with the cluster's Nodes, Pods and Service ranges.
class ClusterRoutes {
 public:
  ClusterRoutes(kube::Api& api, RoutingTable& table, const std::string& program,
                std::function<void(const std::string& name, bool exists)> onNode);

  // Ends once everything has been listed. The watches go on while this object lives.
  Task<> load();

 private:
  RoutingTable& table_;
  std::list<kube::Watch> watches_;
  TaskSet running_;
};

}  // namespace postern::tunnel
