#include "server/admin/pod_network.h"

#include <memory>
#include <utility>
#include <vector>

#include "async/concurrency.h"
#include "base/text.h"
#include "kube/api.h"
#include "podnet/server/hub.h"
#include "tunnel/native/server_end.h"

namespace postern::admin {
namespace {

constexpr Duration kTimeToAskHolder = 5s;
// With a second, one that is broken does not make its neighbour look so.
constexpr size_t kMostProbeTargets = 2;
constexpr size_t kMostProbeCandidates = 256;

json::Object podNetworkIsDown(std::string_view cause, std::string_view reason) {
  return {{"state", "down"}, {"cause", cause}, {"reason", reason}};
}

// Null if only the server that holds the node's tunnel can tell.
json::Value judgePodNetwork(const AdminContext& context, const std::string& name,
                            routing::Reach reach) {
  if (context.podNetwork == nullptr) return json::Object{{"state", "off"}};
  const routing::Directory& directory = context.dispatcher.directory();
  const store::SharedRecord record = directory.table.recordOf(name);
  if (!record || record->state != store::NodeState::Admitted)
    return podNetworkIsDown("agent", "no agent has joined under its name");
  if (record->isQuarantined || directory.table.nodeOf(name).isQuarantined)
    return podNetworkIsDown("quarantine", "it is in quarantine");
  if (const auto ranges = directory.table.podNetworkRangesOf(name); !ranges)
    return podNetworkIsDown("range", ranges.error().message);
  const auto tunnel = directory.agentOf(name, reach);
  if (!tunnel) return podNetworkIsDown("tunnel", tunnel.error().message);
  if ((*tunnel)->holder) return nullptr;
  const auto status = context.podNetwork->statusOf(**tunnel);
  if (!status) {
    return podNetworkIsDown("agent", &(*tunnel)->protocol() == &tunnel::native::kProtocol
                                         ? "its agent is too old to carry packets"
                                         : "only Postern's own tunnel carries packets");
  }
  if (!status->trouble.empty()) return podNetworkIsDown("machine", status->trouble);
  return json::Object{{"state", "up"}};
}

Task<json::Object> askHolder(AdminContext context, std::string server, std::string name) {
  const kube::Api::Sender sender = context.podNetwork->senderTo(server);
  Result<json::Value> told = fail(Fault::Unavailable, "it has left");
  if (sender) {
    kube::Api holder(sender);
    told = co_await withTimeout(kTimeToAskHolder, "it",
                                holder.get(std::string(kPodNetworkLinkPath) + name));
  }
  const std::string holder = fmt::format("server {}, which holds its tunnel", server);
  if (told ? json::text(*told, "/state") == "off" : told.error().fault == Fault::NotFound)
    co_return podNetworkIsDown("server", holder + ", runs without --pod-network");
  if (told && told->is_object()) co_return told->get_object();
  co_return json::Object{
      {"state", "unknown"},
      {"cause", "server"},
      {"reason", fmt::format("asking {}: {}", holder, told ? "no answer" : told.error().message)}};
}

// The next nodes by name, so that checking all nodes tries each as a receiver too.
json::Array findProbeTargets(const AdminContext& context, const std::string& name) {
  const routing::RoutingTable& table = context.dispatcher.table();
  json::Array targets;
  for (const std::string& other : table.nodeNamesAfter(name, kMostProbeCandidates)) {
    const json::Value known = judgePodNetwork(context, other, routing::Reach::AnyServer);
    if (!known.is_null() && json::text(known, "/state") != "up") continue;
    std::vector<Ip> addresses;
    for (const Cidr& range : table.nodeOf(other).podRanges) addresses.push_back(range.network());
    targets.push_back(
        json::Object{{"node", other}, {"addresses", json::arrayOf(textsOf(addresses))}});
    if (targets.size() == kMostProbeTargets) break;
  }
  return targets;
}

}  // namespace

Task<json::Object> describePodNetwork(AdminContext context, std::string name) {
  const json::Value known = judgePodNetwork(context, name, routing::Reach::AnyServer);
  if (known.is_object()) co_return known.get_object();
  std::string server = context.dispatcher.directory().agentOf(name).value()->holder->server;
  co_return co_await askHolder(context, std::move(server), std::move(name));
}

Task<Result<json::Value>> describeHeldPodNetwork(AdminContext context, std::string name) {
  co_return judgePodNetwork(context, name, routing::Reach::ThisServer);
}

Task<> addNetworkFacts(AdminContext context, json::Object& into, std::string name) {
  json::Object network = co_await describePodNetwork(context, name);
  const routing::RoutingTable& table = context.dispatcher.table();
  if (network["state"] == "up") into["probeTargets"] = findProbeTargets(context, name);
  into["podNetwork"] = std::move(network);
  into["podRanges"] = json::arrayOf(textsOf(table.nodeOf(name).podRanges));
  into["kubernetes"] = context.nodes.api != nullptr;
  into["clusterDomain"] = table.policy().clusterDomain;
  into["metricsApi"] = context.servesMetricsApi;
}

}  // namespace postern::admin
