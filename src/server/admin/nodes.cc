#include "server/admin/nodes.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "server/admin/pod_network.h"

namespace postern::admin {
namespace {

json::Object describeTraffic(const tunnel::Dialer::Traffic& traffic, Duration age) {
  const uint64_t carried = traffic.streams + traffic.packets + traffic.api;
  json::Object bytes{{"streams", traffic.streams},
                     {"podNetwork", traffic.packets},
                     {"api", traffic.api},
                     {"overhead", traffic.total - std::min(carried, traffic.total)}};
  // Before then, the rate would be mostly the handshake's and the first lists'.
  if (age < 5min) return bytes;
  const double rate = static_cast<double>(traffic.total) / toSeconds(age);
  bytes["month"] = static_cast<uint64_t>(rate * toSeconds(30 * 24h));
  return bytes;
}

void addApiCache(AdminContext context, json::Object& into, const std::string& name,
                 const std::string& mode) {
  if (mode != "memory" && mode != "disk") return;
  const routing::Presence presence = context.dispatcher.presenceOf(name);
  const bool isCurrent = presence.state == routing::Presence::State::Connected;
  json::Object cache{{"mode", mode}, {"state", isCurrent ? "current" : "offline"}};
  if (isCurrent || presence.away > 0s) cache["ageSeconds"] = presence.away / 1s;
  into["apiCache"] = std::move(cache);
}

Task<> addTunnel(AdminContext context, json::Object& into, std::shared_ptr<tunnel::Tunnel> tunnel) {
  const tunnel::Protocol& protocol = tunnel->protocol();
  const tunnel::Dialer::Health health = co_await tunnel->health();
  into["connected"] = true;
  into.emplace("via", protocol.via);
  into["protocol"] = protocol.name;
  if (tunnel->holder) into["server"] = tunnel->holder->server;
  into["from"] = tunnel->from().text();
  if (tunnel->balancer) into["balancer"] = tunnel->balancer->text();
  into["since"] = formatTime(tunnel->since());
  into["streams"] = health.streams;
  into["roundTripMicroseconds"] = health.roundTrip / 1us;
  if (health.traffic.total > 0)
    into["traffic"] = describeTraffic(health.traffic, Clock::now() - tunnel->opened());
  into["abilities"] = json::Object{{"halfClose", protocol.halfClose},
                                   {"dialResult", protocol.dialResult},
                                   {"flowControl", protocol.flowControl},
                                   {"reset", protocol.reset},
                                   {"resume", context.dispatcher.resumer().canResumeOn(*tunnel)}};
}

void addResumption(AdminContext context, json::Object& into, const std::string& name) {
  const routing::Presence presence = context.dispatcher.presenceOf(name);
  const bool isDetached = presence.state == routing::Presence::State::Detached;
  into["detached"] = isDetached;
  if (isDetached) {
    into["detachedSince"] =
        formatTime(std::chrono::floor<std::chrono::seconds>(systemNow() - presence.away));
    into["keptStreams"] = presence.keptStreams;
  }
  const routing::Resumer::Tally tally = context.dispatcher.resumer().tallyOf(name);
  into["resumedStreams"] = tally.resumed;
  into["lostStreams"] = tally.lost;
}

json::Object describeRecord(const store::NodeRecord& record) {
  json::Object node = record.tokenLabelsAndTaints.over(record.ownLabelsAndTaints).toJson();
  node["name"] = record.name;
  node["quarantined"] = record.isQuarantined;
  node["approvalLabels"] = json::arrayOf(record.approvalLabels);
  if (!record.reservedKey.empty()) node["reservedKey"] = record.reservedKey;
  if (record.needsApproval) node["needsApproval"] = true;
  node["addresses"] = json::arrayOf(textsOf(record.addresses));
  if (record.joined != WallTime()) node["joined"] = formatTime(record.joined);
  json::Array& keys = node["keys"].emplace_array();
  for (const auto& key : record.keys) {
    keys.push_back(json::Object{{"purpose", key.purpose}, {"sha256", key.fingerprint}});
  }
  return node;
}

// Those that could still join a new name. Only a bootstrap token and a user have a name to show.
json::Array describeHolds(const store::NodeRecord& record, const join::TokenManager& tokens) {
  using enum auth::TokenId::Kind;
  json::Array holds;
  for (const std::string& id : record.heldTokens) {
    const auto token = auth::TokenId::parse(id);
    if (!token || !tokens.isReusable(id)) continue;
    json::Object hold{{"kind", token->kindName()}};
    if (token->kind == Bootstrap || token->kind == User) hold["id"] = token->value;
    if (token->kind == Temporary) hold["expires"] = formatTime(token->expires());
    holds.push_back(std::move(hold));
  }
  return holds;
}

using Machines = approval::WaitingRoom::Machines;

// Nodes can still be shown while the API server is away.
Task<Machines> findWaiting(AdminContext context, std::string name) {
  auto all = co_await context.nodes.gate.waitingFor(name);
  if (all) co_return *std::move(all);
  log::warning("showing only the machines that wait at this server: {}", all.error().message);
  co_return context.nodes.room.listOwn(name);
}

json::Array describeWaiting(const Machines& machines, const store::NodeRecord* record) {
  json::Array waiting;
  if (record != nullptr && record->state == store::NodeState::Revoked) return waiting;
  for (const auto& machine : machines) {
    if (record != nullptr && machine.fingerprint == record->reservedKey) continue;
    waiting.push_back(json::Object{{"sha256", machine.fingerprint},
                                   {"from", machine.from},
                                   {"since", formatTime(machine.since)}});
  }
  return waiting;
}

std::string_view stateOf(const store::NodeRecord* record, bool hasNode, bool isWanted) {
  if (record == nullptr) return isWanted && !hasNode ? "waiting" : "unrecorded";
  if (!record->reservedKey.empty()) return "approved";
  if (record->state == store::NodeState::Open && isWanted) return "waiting";
  if (record->state == store::NodeState::Admitted && record->isQuarantined) return "quarantined";
  return record->stateName();
}

Task<json::Object> describeWith(AdminContext context, std::string name, Machines waiting) {
  const routing::Directory& directory = context.dispatcher.directory();
  const kube::Node object = directory.table.nodeOf(name);
  const store::SharedRecord record = join::unlessVacant(context.records.find(name));
  json::Object node = describeRecord(
      record ? *record : store::NodeRecord{.name = name, .addresses = object.addresses()});
  node["hasNode"] = directory.table.hasNode(name);
  node["podRanges"] = json::arrayOf(textsOf(object.podRanges));
  node["state"] = stateOf(record.get(), directory.table.hasNode(name), !waiting.empty());
  node["etag"] = join::etagOf(record.get(), directory.table.hasNode(name));
  if (record && !record->heldTokens.empty())
    node["heldTokens"] = describeHolds(*record, context.nodes.tokens);
  node["waiting"] = describeWaiting(waiting, record.get());
  node["connected"] = false;
  node["streams"] = 0;
  addResumption(context, node, name);
  addApiCache(context, node, name, object.apiCache);

  // How its kubelet would be reached, unless its agent is here to say so.
  auto tunnel = directory.agentOf(name);
  const routing::Plan plan = directory.plan({name, object.kubeletPort});
  if (plan.route.action == routing::Route::Action::Direct) {
    node["via"] = "direct";
    if (!tunnel) tunnel = fail(Fault::Unreachable, "no tunnel: {}", plan.route.reason);
  } else if (plan.route.action == routing::Route::Action::Tunnel && !tunnel) {
    if (directory.table.isOverSsh(name)) node["via"] = "ssh";
    tunnel = plan.tunnel;
  }
  if (tunnel) {
    co_await addTunnel(context, node, *tunnel);
  } else {
    node["reason"] = tunnel.error().message;
  }
  co_return node;
}

}  // namespace

Task<json::Object> describeNode(AdminContext context, std::string name) {
  Machines waiting = co_await findWaiting(context, name);
  co_return co_await describeWith(context, name, std::move(waiting));
}

Task<Result<json::Value>> listNodes(AdminContext context) {
  std::map<std::string, Machines> names;
  for (const auto& machine : co_await findWaiting(context, ""))
    names[machine.node].push_back(machine);
  // Copies, since both may change while a tunnel on another loop is asked.
  const routing::Directory& directory = context.dispatcher.directory();
  for (const std::string& name : directory.table.nodeNames()) names.try_emplace(name);
  json::Array nodes;
  for (const auto& [name, waiting] : names) {
    nodes.push_back(co_await describeWith(context, name, waiting));
    if (nodes.size() % 128 == 0) co_await Loop::current().nextTurn();
  }
  auto connected = directory.konnectivity.all();
  for (const auto& [id, connections] : directory.relayed.konnectivity.all())
    connected.try_emplace(id, connections);
  json::Array agents;
  for (const auto& [id, connections] : connected) {
    for (const routing::KonnectivityAgent& agent : connections) {
      json::Object entry{{"id", id},
                         {"user", agent.user},
                         {"identifiers", agent.identifiers},
                         {"draining", agent.draining}};
      co_await addTunnel(context, entry, agent.tunnel);
      agents.push_back(std::move(entry));
    }
  }
  co_return json::Object{{"items", std::move(nodes)}, {"konnectivityAgents", std::move(agents)}};
}

Task<Result<json::Value>> showNode(AdminContext context, std::string name) {
  const routing::RoutingTable& table = context.dispatcher.table();
  Machines waiting = co_await findWaiting(context, name);
  if (waiting.empty() && !join::unlessVacant(context.records.find(name)) && !table.hasNode(name) &&
      !table.isOverSsh(name)) {
    co_return fail(Fault::NotFound, "no node named {} has joined", printable(name, 80));
  }
  json::Object node = co_await describeWith(context, name, std::move(waiting));
  json::Object network = co_await describePodNetwork(context, name);
  node["podNetwork"] = std::move(network);
  co_return node;
}

}  // namespace postern::admin
