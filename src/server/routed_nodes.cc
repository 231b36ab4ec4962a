#include "server/routed_nodes.h"

#include <utility>

#include "base/log.h"
#include "gateway/shared_pools.h"
#include "routing/connect_routes.h"

namespace postern::server {
namespace {

constexpr Duration kBetweenAddressWarnings = 10min;

// One user's streams to one target must not fill its node's tunnel.
static_assert(gateway::kMostStreamsToOneTarget <= tunnel::kMostStreams / 4);

}  // namespace

std::vector<gateway::Nodes::Host> RoutedNodes::hostsOf(const std::string& node,
                                                       std::optional<uint16_t> port) const {
  routing::RoutingTable::NodeHosts found = directory_.read()->table.hostsOf(node, port);
  std::vector<Host> hosts;
  hosts.reserve(found.size());
  for (auto& one : found) hosts.push_back({std::move(one.host), std::move(one.otherNode)});
  return hosts;
}

Result<> RoutedNodes::checkKubeletPresent(const std::string& node,
                                          std::optional<uint16_t> port) const {
  const std::optional<uint16_t> own = kubeletPort(node);
  // The API server may well reach another port directly.
  if (!own || (port && port != own)) return {};
  return dispatcher_.checkPresent({node, *own});
}

std::string RoutedNodes::refusalOfPortZero(const std::string& host) const {
  return routing::refusalOfPortZero(host);
}

std::optional<std::string> RoutedNodes::identifyDial(const HostPort& target) {
  const auto directory = directory_.read();
  const routing::RoutingTable& table = directory->table;
  auto node = table.kubeletAt(target);
  Clock::time_point due = nextAddressWarning_;
  if (!node || Clock::now() < due) return node;
  const auto later = table.laterNodeAt(target);
  if (later &&
      nextAddressWarning_.compare_exchange_strong(due, Clock::now() + kBetweenAddressWarnings)) {
    log::warning(
        "the API server dials a kubelet by the address {}, which is node {}'s and also node {}'s; "
        "put Hostname first in its --kubelet-preferred-address-types",
        target.host, table.route(target).node, *later);
  }
  return node;
}

// Routes may change at any wait, so both verdicts are about the very plan that is followed.
Task<Result<gateway::Nodes::KubeletConnection>> RoutedNodes::dialKubelet(HostPort kubelet) {
  const std::string& node = kubelet.host;
  KubeletConnection connection{.hostname = directory_.read()->table.nodeOf(node).hostname};
  const auto vet = [&](const routing::Plan& plan) -> Result<> {
    connection.isAuthenticated = plan.isNodes && plan.route.node == node;
    // A kubelet writes its own address and port, and could name the API server's.
    if (plan.route.action != routing::Route::Action::Direct || kubelet.port == kube::kKubeletPort)
      return {};
    return fail(Fault::Forbidden,
                "node {} has no agent and an unusual kubelet port, so the API server must be "
                "able to look its name up",
                node);
  };
  CO_TRY_ASSIGN(connection.stream, co_await dispatcher_.dial(kubelet, vet));
  co_return connection;
}

}  // namespace postern::server
