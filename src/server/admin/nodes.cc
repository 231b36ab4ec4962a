#include "server/admin/nodes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "server/admin/pod_network.h"

namespace postern::admin {
namespace {

json::Object describeTraffic(const TunnelBytes& bytes) {
  json::Object traffic{{"streams", bytes.streams},
                       {"podNetwork", bytes.podNetwork},
                       {"api", bytes.api},
                       {"overhead", bytes.overhead}};
  if (bytes.month) traffic["month"] = *bytes.month;
  return traffic;
}

bool hasApiCache(const NodeView& node) {
  return node.object.apiCache == "memory" || node.object.apiCache == "disk";
}

void addApiCache(json::Object& into, const NodeView& node) {
  if (!hasApiCache(node)) return;
  const bool isCurrent = node.presence.state == routing::Presence::State::Connected;
  json::Object cache{{"mode", node.object.apiCache}, {"state", isCurrent ? "current" : "offline"}};
  if (const auto age = apiCacheAgeOf(node)) cache["ageSeconds"] = *age / 1s;
  into["apiCache"] = std::move(cache);
}

void addTunnel(AdminContext context, json::Object& into, const tunnel::Tunnel& tunnel,
               const tunnel::Dialer::Health& health, Detail detail) {
  const tunnel::Protocol& protocol = tunnel.protocol();
  into["connected"] = true;
  into.emplace("via", protocol.via);
  into["protocol"] = protocol.name;
  if (tunnel.holder) into["server"] = tunnel.holder->server;
  into["from"] = tunnel.from().text();
  if (tunnel.balancer) into["balancer"] = tunnel.balancer->text();
  into["since"] = formatTime(tunnel.since());
  into["streams"] = health.streams;
  into["roundTripMicroseconds"] = health.roundTrip / 1us;
  if (health.traffic.total > 0) into["traffic"] = describeTraffic({tunnel, health.traffic});
  if (detail == Detail::Status) return;
  into["abilities"] = json::Object{{"halfClose", protocol.halfClose},
                                   {"dialResult", protocol.dialResult},
                                   {"flowControl", protocol.flowControl},
                                   {"reset", protocol.reset},
                                   {"resume", context.dispatcher.resumer().canResumeOn(tunnel)}};
}

void addHistory(json::Object& into, const NodeView& node) {
  into["diagnosis"] = node.diagnosis.toJson();
  if (const auto seen = fleet::lastSeen(node.history, node.tunnel.has_value()))
    into["lastSeen"] = formatTime(*seen);
  if (node.history.connections.empty()) return;
  into["reconnections"] = node.history.connections.back().number;
  if (const std::string_view version = fleet::versionIn(node.history); !version.empty())
    into["version"] = version;
}

void addResumption(json::Object& into, const NodeView& node) {
  const bool isDetached = node.presence.state == routing::Presence::State::Detached;
  into["detached"] = isDetached;
  if (isDetached) {
    into["detachedSince"] =
        formatTime(std::chrono::floor<std::chrono::seconds>(systemNow() - node.presence.away));
    into["keptStreams"] = node.presence.keptStreams;
  }
  into["resumedStreams"] = node.tally.resumed;
  into["lostStreams"] = node.tally.lost;
}

json::Object describeRecord(const store::NodeRecord& record, Detail detail) {
  constexpr size_t kUsualFields = 32;
  json::Object node;
  if (detail == Detail::Full)
    node = record.tokenLabelsAndTaints.over(record.ownLabelsAndTaints).toJson();
  node.reserve(kUsualFields);
  node["name"] = record.name;
  node["quarantined"] = record.isQuarantined;
  if (!record.reservedKey.empty()) node["reservedKey"] = record.reservedKey;
  if (record.needsApproval) node["needsApproval"] = true;
  node["addresses"] = json::arrayOf(textsOf(record.addresses));
  if (record.joined != WallTime()) node["joined"] = formatTime(record.joined);
  if (detail == Detail::Status) {
    if (const auto end = record.firstExpiry()) node["expires"] = formatTime(*end);
    return node;
  }
  node["approvalLabels"] = json::arrayOf(record.approvalLabels);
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

Task<NodeView> viewNode(AdminContext context, std::string name) {
  const MachinesByNode waiting = co_await findWaiting(context, name);
  std::vector<NodeView> nodes = co_await viewNodes(context, waiting, {name});
  co_return std::move(nodes.front());
}

}  // namespace

TunnelBytes::TunnelBytes(const tunnel::Tunnel& tunnel, const tunnel::Dialer::Traffic& traffic)
    : streams(traffic.streams),
      podNetwork(traffic.packets),
      api(traffic.api),
      overhead(traffic.total - std::min(streams + podNetwork + api, traffic.total)) {
  // Before then, the rate would be mostly the handshake's and the first lists'.
  const Duration age = Clock::now() - tunnel.opened();
  if (age < 5min) return;
  const double rate = static_cast<double>(traffic.total) / toSeconds(age);
  month = static_cast<uint64_t>(rate * toSeconds(30 * 24h));
}

std::optional<Duration> apiCacheAgeOf(const NodeView& node) {
  const bool isKnown =
      node.presence.state == routing::Presence::State::Connected || node.presence.away > 0s;
  return hasApiCache(node) && isKnown ? std::optional(node.presence.away) : std::nullopt;
}

json::Object describe(AdminContext context, const NodeView& node, Detail detail) {
  const store::NodeRecord* record = node.record.get();
  json::Object facts =
      record != nullptr
          ? describeRecord(*record, detail)
          : describeRecord({.name = node.name, .addresses = node.object.addresses()}, detail);
  facts["hasNode"] = node.hasNode;
  facts["podRanges"] = json::arrayOf(textsOf(node.object.podRanges));
  facts["state"] = node.state();
  facts["etag"] = join::etagOf(record, node.hasNode);
  if (record != nullptr && !record->heldTokens.empty())
    facts["heldTokens"] = describeHolds(*record, context.nodes.tokens);
  facts["waiting"] = describeWaiting(node.waiting, record);
  facts["connected"] = false;
  facts["streams"] = 0;
  addHistory(facts, node);
  addResumption(facts, node);
  addApiCache(facts, node);
  if (!node.via.empty()) facts["via"] = node.via;
  if (node.tunnel) {
    addTunnel(context, facts, **node.tunnel, node.health, detail);
  } else {
    facts["reason"] = node.tunnel.error().message;
  }
  return facts;
}

json::Object describe(AdminContext context, const routing::KonnectivityAgent& agent,
                      const tunnel::Dialer::Health& health, Detail detail) {
  json::Object facts{{"id", agent.id},
                     {"user", agent.user},
                     {"identifiers", agent.identifiers},
                     {"draining", agent.draining}};
  addTunnel(context, facts, *agent.tunnel, health, detail);
  return facts;
}

Task<json::Object> describeNode(AdminContext context, std::string name) {
  co_return describe(context, co_await viewNode(context, name), Detail::Full);
}

Task<Result<json::Value>> showNode(AdminContext context, std::string name) {
  const NodeView node = co_await viewNode(context, name);
  if (!node.isKnown())
    co_return fail(Fault::NotFound, "no node named {} has joined", printable(name, 80));
  json::Object facts = describe(context, node, Detail::Full);
  json::Object network = co_await describePodNetwork(context, name);
  facts["podNetwork"] = std::move(network);
  facts["history"] = fleet::describe(node.history);
  co_return facts;
}

}  // namespace postern::admin
