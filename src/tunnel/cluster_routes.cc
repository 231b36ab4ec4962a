#include "tunnel/cluster_routes.h"

namespace postern::tunnel {

ClusterRoutes::ClusterRoutes(kube::Api& api, RoutingTable& table, const std::string& program,
                             std::function<void(const std::string& name, bool exists)> onNode)
    : table_(table) {
  using Change = kube::Watch::Change;
  watches_.emplace_back(
      api, "/api/v1/nodes", "",
      [&table, label = egressLabel(program), tell = std::move(onNode)](const Change& node) {
        const bool exists = node.object != nullptr;
        table.setNode(node.key,
                      exists ? std::optional(kube::Node::from(*node.object, label)) : std::nullopt);
        tell(node.key, exists);
      });
  watches_.emplace_back(
      api, "/apis/networking.k8s.io/v1/servicecidrs", "", [&table](const Change& range) {
        table.setServiceRanges(range.key, range.object != nullptr
                                              ? kube::rangesAt(*range.object, "/spec/cidrs")
                                              : std::vector<Cidr>());
      });
  watches_.back().makeOptional();
  if (table.policy().mode < EgressMode::Pod) return;
  watches_.emplace_back(api, "/api/v1/pods", "", [&table](const Change& pod) {
    table.setPod(pod.key, pod.object != nullptr ? std::optional(kube::Pod::from(*pod.object))
                                                : std::nullopt);
  });
}

Task<> ClusterRoutes::load() {
  for (kube::Watch& watch : watches_) running_.spawn(watch.run());
  for (kube::Watch& watch : watches_) co_await watch.untilListed();
  table_.settle();
}

}  // namespace postern::tunnel
