#include "admin/routes.h"

#include <array>

#include "base/log.h"
#include "base/text.h"
#include "io/cross_loop.h"
#include "kube/status.h"

namespace postern::admin {
namespace {

using Answer = Task<Result<http::Response>>;
using Query = Task<Result<json::Value>> (*)(Subjects, std::string argument);

Task<json::Value> describe(Subjects subjects, store::SharedRecord record) {
  json::Object node{{"name", record->name},
                    {"state", record->stateName()},
                    {"addresses", json::arrayOf(textsOf(record->addresses))},
                    {"connected", false},
                    {"streams", 0}};
  if (record->joined != WallTime()) node["joined"] = formatTime(record->joined);
  json::Array& keys = node["keys"].emplace_array();
  for (const auto& key : record->keys) {
    keys.push_back(json::Object{{"purpose", key.purpose}, {"sha256", key.fingerprint}});
  }

  const auto tunnel = subjects.switchboard.registry().find(record->name);
  if (!tunnel) {
    node["reason"] = tunnel.error().message;
    co_return node;
  }
  const tunnel::Dialer::Health health = co_await (*tunnel)->health();
  node["connected"] = true;
  node["protocol"] = health.protocol;
  node["from"] = (*tunnel)->from().text();
  node["since"] = formatTime((*tunnel)->since());
  node["streams"] = health.streams;
  node["roundTripMicroseconds"] = health.roundTrip / 1us;
  co_return node;
}

Task<Result<json::Value>> listNodes(Subjects subjects, std::string /*argument*/) {
  // A copy, since the records may change while a tunnel on another loop is asked.
  const auto records = subjects.records.all();
  json::Array items;
  for (const auto& entry : records) {
    items.push_back(co_await describe(subjects, entry.second));
    if (items.size() % 128 == 0) co_await Loop::current().nextTurn();
  }
  co_return json::Object{{"items", std::move(items)}};
}

Task<Result<json::Value>> showNode(Subjects subjects, std::string name) {
  const store::SharedRecord record = subjects.records.find(name);
  if (!record) co_return fail(Fault::NotFound, "no node named {} has joined", printable(name, 80));
  co_return co_await describe(subjects, record);
}

template <store::NodeState Next>
Task<Result<json::Value>> resetNode(Subjects subjects, std::string name) {
  if (!isDnsName(name))
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(name, 80));
  CO_TRY(co_await subjects.registrar.reset(name, Next));
  co_return co_await showNode(subjects, name);
}

Task<Result<json::Value>> explainRoute(Subjects subjects, std::string text) {
  static constexpr std::array<std::string_view, 3> kActions{"tunnel", "direct", "refuse"};
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(text));
  CO_TRY_ASSIGN(const tunnel::Route route, co_await subjects.switchboard.explain(target));
  co_return json::Object{{"action", kActions[std::to_underlying(route.action)]},
                         {"node", route.node},
                         {"address", route.address.host.empty() ? "" : route.address.text()},
                         {"reason", route.reason}};
}

Answer answerOnControlLoop(Subjects subjects, Query query, auth::Call& call) {
  CO_TRY(subjects.switchboard.checkRecordsLoaded());
  auto work = [subjects, query, text = call.argument] { return query(subjects, text); };
  CO_TRY_ASSIGN(const json::Value value,
                co_await runOn(subjects.switchboard.loop(), std::move(work)));
  if (call.request.method != "GET") {
    log::info("{} did {} {}", call.caller.describe(), call.request.method, call.request.path());
  }
  co_return kube::jsonResponse(value);
}

}  // namespace

std::vector<auth::Route> routes(const Subjects& subjects) {
  using enum auth::Access;
  const auto ask = [&](Query query) {
    return std::bind_front(answerOnControlLoop, subjects, query);
  };
  const auto connect = [&switchboard = subjects.switchboard](auth::Call& call) {
    return switchboard.serveConnect(call.request);
  };
  return {
      {"CONNECT", std::string(auth::kConnectPath), Administrator, connect},
      {"GET", "/postern/v1/nodes", Administrator, ask(listNodes)},
      {"GET", "/postern/v1/nodes/{name}", Administrator, ask(showNode)},
      {"POST", "/postern/v1/nodes/{name}/revoke", Administrator,
       ask(resetNode<store::NodeState::Revoked>)},
      {"POST", "/postern/v1/nodes/{name}/replace", Administrator,
       ask(resetNode<store::NodeState::Open>)},
      {"GET", "/postern/v1/routes/{name}", Administrator, ask(explainRoute)},
  };
}

}  // namespace postern::admin
