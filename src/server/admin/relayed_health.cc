#include "server/admin/relayed_health.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "async/concurrency.h"

namespace postern::admin {
namespace {

constexpr size_t kMostNodesAsked = 1024;

json::Object encodeHealth(const tunnel::Dialer::Health& health) {
  return {{"streams", health.streams},
          {"roundTripMicroseconds", health.roundTrip / 1us},
          {"bytes", json::Object{{"total", health.traffic.total},
                                 {"streams", health.traffic.streams},
                                 {"packets", health.traffic.packets},
                                 {"api", health.traffic.api}}}};
}

tunnel::Dialer::Health decodeHealth(const json::Value& value) {
  const auto count = [&](std::string_view pointer) {
    return static_cast<uint64_t>(std::max<int64_t>(json::number(value, pointer), 0));
  };
  return {count("/streams"),
          std::clamp<int64_t>(json::number(value, "/roundTripMicroseconds"), 0, 1h / 1us) * 1us,
          {count("/bytes/total"), count("/bytes/streams"), count("/bytes/packets"),
           count("/bytes/api")}};
}

// Its agent's, or else the one that reaches its kubelet. Null if neither ends here.
std::shared_ptr<tunnel::Tunnel> heldTunnelOf(const routing::Directory& directory,
                                             const std::string& node) {
  constexpr auto kHere = routing::Reach::ThisServer;
  if (const auto own = directory.agentOf(node, kHere)) return *own;
  const HostPort kubelet{node, directory.table.nodeOf(node).kubeletPort};
  return directory.plan(kubelet, kHere, routing::Turn::Peek).tunnel.value_or(nullptr);
}

}  // namespace

Task<RelayedHealth::ByNode> RelayedHealth::of(NodesByServer wanted) {
  std::erase_if(pausedUntil_, [](const auto& pause) { return pause.second <= Clock::now(); });
  ByNode found;
  TaskSet asking;
  for (auto& [server, nodes] : wanted) {
    if (!pausedUntil_.contains(server)) asking.spawn(ask(server, std::move(nodes), found));
  }
  co_await asking.untilEmpty();
  co_return found;
}

Task<> RelayedHealth::ask(std::string server, std::vector<std::string> nodes, ByNode& found) {
  std::optional<kube::Api> holder = find_(server);
  if (!holder) co_return;
  json::Object request{{"nodes", json::arrayOf(nodes)}};
  const auto answer =
      co_await withTimeout(kTimeToAnswer, "asking",
                           holder->call("POST", std::string(kHealthLinkPath), std::move(request)));
  if (!answer) {
    pausedUntil_[server] = Clock::now() + kPauseAfterFailure;
    co_return;
  }
  const json::Array& items = json::items(*answer, "/items");
  for (size_t i = 0; i < std::min(nodes.size(), items.size()); ++i)
    found[nodes[i]] = decodeHealth(items[i]);
}

Task<Result<json::Value>> describeHeldHealth(const routing::Directory& directory,
                                             json::Value request) {
  const std::vector<std::string> nodes = json::texts(request, "/nodes");
  if (nodes.size() > kMostNodesAsked)
    co_return fail(Fault::TooLarge, "ask for at most {} nodes at once", kMostNodesAsked);
  std::vector<std::shared_ptr<tunnel::Tunnel>> tunnels;
  tunnels.reserve(nodes.size());
  for (const std::string& node : nodes) tunnels.push_back(heldTunnelOf(directory, node));
  const auto all = co_await tunnel::Tunnel::healthOf(std::move(tunnels));
  json::Object answer;
  json::Array& items = answer["items"].emplace_array();
  for (const tunnel::Dialer::Health& health : all) items.push_back(encodeHealth(health));
  co_return answer;
}

}  // namespace postern::admin
