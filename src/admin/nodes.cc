#include "admin/nodes.h"

#include "base/text.h"

namespace postern::admin {
namespace {

Task<> addTunnel(json::Object& into, std::shared_ptr<tunnel::Tunnel> tunnel) {
  const tunnel::Protocol& protocol = tunnel->protocol();
  const tunnel::Dialer::Health health = co_await tunnel->health();
  into["connected"] = true;
  into.emplace("via", protocol.via);
  into["protocol"] = protocol.name;
  if (tunnel->holder) into["server"] = tunnel->holder->server;
  into["from"] = tunnel->from().text();
  into["since"] = formatTime(tunnel->since());
  into["streams"] = health.streams;
  into["roundTripMicroseconds"] = health.roundTrip / 1us;
  into["abilities"] = json::Object{{"halfClose", protocol.halfClose},
                                   {"dialResult", protocol.dialResult},
                                   {"flowControl", protocol.flowControl},
                                   {"reset", protocol.reset}};
}

json::Object describeRecord(const store::NodeRecord& record) {
  json::Object node = record.tokenMarks.over(record.ownMarks).toJson();
  node["name"] = record.name;
  node["state"] = record.stateName();
  node["addresses"] = json::arrayOf(textsOf(record.addresses));
  if (record.joined != WallTime()) node["joined"] = formatTime(record.joined);
  json::Array& keys = node["keys"].emplace_array();
  for (const auto& key : record.keys) {
    keys.push_back(json::Object{{"purpose", key.purpose}, {"sha256", key.fingerprint}});
  }
  return node;
}

Task<json::Value> describeNode(Subjects subjects, std::string name) {
  const tunnel::Directory& directory = subjects.switchboard.directory();
  const kube::Node object = directory.table.nodeOf(name);
  const store::SharedRecord record = subjects.records.find(name);
  json::Object node = describeRecord(
      record ? *record : store::NodeRecord{.name = name, .addresses = object.addresses()});
  if (!record) node["state"] = "unrecorded";
  node["connected"] = false;
  node["streams"] = 0;

  // How its kubelet would be reached, unless its agent is here to say so.
  auto tunnel = directory.agentOf(name);
  const tunnel::Plan plan = directory.plan({name, object.kubeletPort});
  if (plan.route.action == tunnel::Route::Action::Direct) {
    node["via"] = "direct";
    if (!tunnel) tunnel = fail(Fault::Unreachable, "no tunnel: {}", plan.route.reason);
  } else if (plan.route.action == tunnel::Route::Action::Tunnel && !tunnel) {
    if (directory.table.isOverSsh(name)) node["via"] = "ssh";
    tunnel = plan.tunnel;
  }
  if (tunnel) {
    co_await addTunnel(node, *tunnel);
  } else {
    node["reason"] = tunnel.error().message;
  }
  co_return node;
}

}  // namespace

Task<Result<json::Value>> listNodes(Subjects subjects) {
  // Copies, since both may change while a tunnel on another loop is asked.
  const tunnel::Directory& directory = subjects.switchboard.directory();
  json::Array nodes;
  for (const std::string& name : directory.table.nodeNames()) {
    nodes.push_back(co_await describeNode(subjects, name));
    if (nodes.size() % 128 == 0) co_await Loop::current().nextTurn();
  }
  auto connected = directory.konnectivity.all();
  for (const auto& [id, connections] : directory.relayed.konnectivity.all())
    connected.try_emplace(id, connections);
  json::Array agents;
  for (const auto& [id, connections] : connected) {
    for (const tunnel::konnectivity::Agent& agent : connections) {
      json::Object entry{{"id", id},
                         {"user", agent.user},
                         {"identifiers", agent.identifiers},
                         {"draining", agent.draining}};
      co_await addTunnel(entry, agent.tunnel);
      agents.push_back(std::move(entry));
    }
  }
  co_return json::Object{{"items", std::move(nodes)}, {"konnectivityAgents", std::move(agents)}};
}

Task<Result<json::Value>> showNode(Subjects subjects, std::string name) {
  const tunnel::RoutingTable& table = subjects.switchboard.table();
  if (!subjects.records.find(name) && !table.hasNode(name) && !table.isOverSsh(name)) {
    co_return fail(Fault::NotFound, "no node named {} has joined", printable(name, 80));
  }
  co_return co_await describeNode(subjects, name);
}

}  // namespace postern::admin
