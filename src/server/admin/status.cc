#include "server/admin/status.h"

#include "server/admin/nodes.h"
#include "server/admin/traffic.h"

namespace postern::admin {
namespace {

void addTraffic(json::Object& tunnel, const TrafficByPeer& all) {
  const json::Value* from = tunnel.if_contains(tunnel.contains("balancer") ? "balancer" : "from");
  if (from == nullptr || tunnel.contains("server")) return;
  const auto found = all.find(json::text(*from, ""));
  if (found == all.end() || !found->second) return;
  tunnel["bytesSent"] = found->second->sent;
  tunnel["bytesReceived"] = found->second->received;
}

}  // namespace

Task<Result<json::Value>> reportStatus(AdminContext context) {
  CO_TRY_ASSIGN(json::Value list, co_await listNodes(context));
  const Result<TrafficByPeer> traffic = co_await measureTraffic();
  json::Object& status = list.as_object();
  status["now"] = systemNow().time_since_epoch() / 1ms;
  if (!traffic) status["trafficError"] = traffic.error().message;

  size_t done = 0;
  for (const char* kind : {"items", "konnectivityAgents"}) {
    for (json::Value& item : status[kind].as_array()) {
      const store::SharedRecord record = context.records.find(json::text(item, "/name"));
      json::Object& node = item.as_object();
      for (const char* key : {"keys", "abilities", "labels", "taints", "approvalLabels"})
        node.erase(key);
      if (const auto end = record ? record->firstExpiry() : std::nullopt)
        node["expires"] = formatTime(*end);
      if (traffic) addTraffic(node, *traffic);
      if (++done % 256 == 0) co_await Loop::current().nextTurn();
    }
  }
  co_return list;
}

}  // namespace postern::admin
