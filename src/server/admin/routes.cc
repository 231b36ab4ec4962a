#include "server/admin/routes.h"

#include <array>

#include "async/cross_loop.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/status.h"
#include "server/admin/node_actions.h"
#include "server/admin/nodes.h"
#include "server/admin/path.h"
#include "server/admin/status.h"

namespace postern::admin {
namespace {

using Answer = Task<Result<http::Response>>;
using Query = std::function<Task<Result<json::Value>>(Subjects, std::string argument)>;
using NodeAction = Task<Result<json::Value>> (*)(Subjects, std::string name, json::Value request);

constexpr size_t kLargestRequest = size_t{32} * 1024;

Task<Result<json::Value>> listAllNodes(Subjects subjects, std::string /*argument*/) {
  return listNodes(subjects);
}

Task<Result<json::Value>> showStatus(Subjects subjects, std::string /*argument*/) {
  return reportStatus(subjects);
}

Task<Result<json::Value>> listTokens(Subjects subjects, std::string /*argument*/) {
  co_return subjects.registrar.parts().tokens.list();
}

Task<Result<json::Value>> createToken(Subjects subjects, std::string body) {
  CO_TRY_ASSIGN(json::Value request, json::parse(body.empty() ? "{}" : body));
  co_return co_await subjects.registrar.parts().tokens.create(std::move(request));
}

Task<Result<json::Value>> deleteToken(Subjects subjects, std::string id) {
  return subjects.registrar.parts().tokens.remove(std::move(id));
}

Task<Result<json::Value>> explainRoute(Subjects subjects, std::string text) {
  static constexpr std::array<std::string_view, 3> kActions{"tunnel", "direct", "refuse"};
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(text));
  CO_TRY_ASSIGN(const routing::Route route, co_await subjects.switchboard.explain(target));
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

// The body takes the place of the path's argument.
Answer answerToBody(Subjects subjects, Query query, auth::Call& call) {
  CO_TRY_ASSIGN(call.argument, co_await http::readBody(call.request.body, kLargestRequest));
  co_return co_await answerOnControlLoop(subjects, query, call);
}

Answer actOnNode(Subjects subjects, NodeAction action, auth::Call& call) {
  if (!isDnsName(call.argument)) {
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(call.argument, 80));
  }
  CO_TRY_ASSIGN(const std::string body,
                co_await http::readBody(call.request.body, kLargestRequest));
  CO_TRY_ASSIGN(const json::Value request, json::parse(body.empty() ? "{}" : body));
  const auto query = [action, request](Subjects on, std::string name) {
    return action(on, std::move(name), request);
  };
  co_return co_await answerOnControlLoop(subjects, query, call);
}

}  // namespace

std::vector<auth::Route> routes(const Subjects& subjects) {
  using enum auth::Access;
  const auto act = [&](NodeAction action) { return std::bind_front(actOnNode, subjects, action); };
  const auto ask = [&](const Query& query) {
    return std::bind_front(answerOnControlLoop, subjects, query);
  };
  const auto connect = [&switchboard = subjects.switchboard](auth::Call& call) {
    return switchboard.serveConnect(call.request);
  };
  const auto inspect = [&switchboard = subjects.switchboard](auth::Call& call) {
    return switchboard.serveInspect(call.request);
  };
  return {
      {"CONNECT", std::string(auth::kConnectPath), Administrator, connect},
      {"CONNECT", std::string(auth::kInspectPath), Administrator, inspect},
      {"GET", "/postern/v1/nodes", Administrator, ask(listAllNodes)},
      {"GET", "/postern/v1/nodes/{name}", Administrator, ask(showNode)},
      {"GET", "/postern/v1/nodes/{name}/path", Administrator, ask(describePath)},
      {"POST", "/postern/v1/nodes/{name}/approve", Administrator, act(approveNode)},
      {"POST", "/postern/v1/nodes/{name}/reject", Administrator, act(rejectNode)},
      {"POST", "/postern/v1/nodes/{name}/quarantine", Administrator, act(quarantineNode)},
      {"POST", "/postern/v1/nodes/{name}/release", Administrator, act(releaseNode)},
      {"POST", "/postern/v1/nodes/{name}/revoke", Administrator, act(revokeNode)},
      {"POST", "/postern/v1/nodes/{name}/replace", Administrator, act(replaceNode)},
      {"GET", "/postern/v1/routes/{name}", Administrator, ask(explainRoute)},
      {"GET", "/postern/v1/status", Administrator, ask(showStatus)},
      {"GET", "/postern/v1/tokens", Administrator, ask(listTokens)},
      {"POST", "/postern/v1/tokens", Administrator,
       std::bind_front(answerToBody, subjects, createToken)},
      {"DELETE", "/postern/v1/tokens/{name}", Administrator, ask(deleteToken)},
  };
}

}  // namespace postern::admin
