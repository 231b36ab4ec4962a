#include "server/admin/routes.h"

#include <array>
#include <memory>

#include "async/cross_loop.h"
#include "base/log.h"
#include "base/text.h"
#include "kube/status.h"
#include "net/http/query.h"
#include "server/admin/node_actions.h"
#include "server/admin/node_list.h"
#include "server/admin/node_metrics.h"
#include "server/admin/nodes.h"
#include "server/admin/parted_body.h"
#include "server/admin/path.h"
#include "server/admin/pod_network.h"
#include "server/admin/presence.h"
#include "server/admin/status.h"

namespace postern::admin {
namespace {

using Answer = Task<Result<http::Response>>;
using Query = std::function<Task<Result<json::Value>>(AdminContext, std::string argument)>;
using NodeAction = Task<Result<json::Value>> (*)(AdminContext, std::string name,
                                                 json::Value request);

constexpr size_t kLargestRequest = size_t{32} * 1024;

Task<Result<json::Value>> listTokens(AdminContext context, std::string /*argument*/) {
  co_return context.nodes.tokens.list();
}

Task<Result<json::Value>> createToken(AdminContext context, std::string body) {
  CO_TRY_ASSIGN(json::Value request, json::parse(body.empty() ? "{}" : body));
  CO_TRY_ASSIGN(json::Value token, co_await context.nodes.tokens.create(std::move(request)));
  token.as_object()["joinCommand"] = context.joinCommand;
  co_return token;
}

Task<Result<json::Value>> deleteToken(AdminContext context, std::string id) {
  return context.nodes.tokens.remove(std::move(id));
}

Task<Result<json::Value>> explainRoute(AdminContext context, std::string text) {
  static constexpr std::array<std::string_view, 3> kActions{"tunnel", "direct", "refuse"};
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(text));
  CO_TRY_ASSIGN(const routing::Route route, context.dispatcher.explain(target));
  co_return json::Object{{"action", kActions[std::to_underlying(route.action)]},
                         {"node", route.node},
                         {"address", route.address.host.empty() ? "" : route.address.text()},
                         {"reason", route.reason}};
}

Answer answerOnControlLoop(AdminContext context, Query query, auth::Call& call) {
  CO_TRY(context.dispatcher.checkRecordsLoaded());
  auto work = [context, query, text = call.argument] { return query(context, text); };
  CO_TRY_ASSIGN(const json::Value value,
                co_await runOn(context.dispatcher.loop(), std::move(work)));
  if (call.request.method != "GET") {
    log::info("{} did {} {}", call.caller.describe(), call.request.method, call.request.path());
  }
  co_return kube::jsonResponse(value);
}

// The body takes the place of the path's argument.
Answer answerToBody(AdminContext context, Query query, auth::Call& call) {
  CO_TRY_ASSIGN(call.argument, co_await http::readBody(call.request.body, kLargestRequest));
  co_return co_await answerOnControlLoop(context, query, call);
}

Answer actOnNode(AdminContext context, NodeAction action, auth::Call& call) {
  if (!isDnsName(call.argument)) {
    co_return fail(Fault::Invalid, "\"{}\" is not a node name", printable(call.argument, 80));
  }
  CO_TRY_ASSIGN(const std::string body,
                co_await http::readBody(call.request.body, kLargestRequest));
  CO_TRY_ASSIGN(const json::Value request, json::parse(body.empty() ? "{}" : body));
  const auto query = [action, request](AdminContext on, std::string name) {
    return action(on, std::move(name), request);
  };
  co_return co_await answerOnControlLoop(context, query, call);
}

Task<Result<json::Value>> describeNetwork(AdminContext context, std::string name) {
  json::Object facts;
  co_await addNetworkFacts(context, facts, std::move(name));
  co_return facts;
}

Answer listNodes(AdminContext context, auth::Call& call) {
  CO_TRY(context.dispatcher.checkRecordsLoaded());
  CO_TRY_ASSIGN(Page page, Page::in(http::Query(call.request.target)));
  Loop& control = context.dispatcher.loop();
  MachinesByNode waiting = co_await runOn(control, [context] { return findWaiting(context, ""); });
  co_return respondInParts(control, "application/json",
                           NodeListWriter(context, std::move(page), std::move(waiting), {}));
}

Answer showStatus(AdminContext context, std::shared_ptr<Status> status, auth::Call& call) {
  CO_TRY(context.dispatcher.checkRecordsLoaded());
  const http::Query query(call.request.target);
  CO_TRY_ASSIGN(const Page page, Page::in(query));
  auto report = [status, page, since = std::string(query.get("since").value_or(""))] {
    return status->report(page, since);
  };
  Loop& control = context.dispatcher.loop();
  co_return respondInParts(control, "application/json", co_await runOn(control, std::move(report)));
}

Answer reportNodes(AdminContext context, auth::Call& /*call*/) {
  CO_TRY(context.dispatcher.checkRecordsLoaded());
  co_return respondInParts(context.dispatcher.loop(), "text/plain; version=0.0.4; charset=utf-8",
                           NodeMetricsWriter(context));
}

// A POST only because of the names' length, so it is not logged as a change.
Answer tellHeldHealth(AdminContext context, auth::Call& call) {
  CO_TRY_ASSIGN(const std::string body,
                co_await http::readBody(call.request.body, 2 * kLargestRequest));
  CO_TRY_ASSIGN(json::Value request, json::parse(body.empty() ? "{}" : body));
  auto work = [context, asked = std::move(request)] {
    return describeHeldHealth(context.dispatcher.directory(), asked);
  };
  CO_TRY_ASSIGN(const json::Value answer,
                co_await runOn(context.dispatcher.loop(), std::move(work)));
  co_return kube::jsonResponse(answer);
}

Answer describeCallersNetwork(AdminContext context, auth::Call& call) {
  call.argument = call.caller.peer.certificate()->kubeletOf();
  return answerOnControlLoop(context, describeNetwork, call);
}

}  // namespace

std::vector<auth::Route> routes(const AdminContext& context) {
  using enum auth::Access;
  const auto act = [&](NodeAction action) { return std::bind_front(actOnNode, context, action); };
  const auto ask = [&](const Query& query) {
    return std::bind_front(answerOnControlLoop, context, query);
  };
  return {
      {"GET", "/postern/metrics/nodes", Administrator, std::bind_front(reportNodes, context)},
      {"GET", "/postern/v1/nodes", Administrator, std::bind_front(listNodes, context)},
      {"GET", "/postern/v1/nodes/{name}", Administrator, ask(showNode)},
      {"DELETE", "/postern/v1/nodes/{name}", Administrator, act(deleteNode)},
      {"GET", "/postern/v1/nodes/{name}/path", Administrator, ask(describePath)},
      {"GET", "/postern/v1/nodes/{name}/presence", Administrator,
       std::bind_front(followPresence, context), /*isTunnel=*/true},
      {"POST", "/postern/v1/nodes/{name}/approve", Administrator, act(approveNode)},
      {"POST", "/postern/v1/nodes/{name}/reject", Administrator, act(rejectNode)},
      {"POST", "/postern/v1/nodes/{name}/quarantine", Administrator, act(quarantineNode)},
      {"POST", "/postern/v1/nodes/{name}/release", Administrator, act(releaseNode)},
      {"POST", "/postern/v1/nodes/{name}/revoke", Administrator, act(revokeNode)},
      {"POST", "/postern/v1/nodes/{name}/replace", Administrator, act(replaceNode)},
      {"GET", "/postern/v1/routes/{name}", Administrator, ask(explainRoute)},
      {"GET", "/postern/v1/status", Administrator,
       std::bind_front(showStatus, context, std::make_shared<Status>(context))},
      {"GET", "/postern/v1/tokens", Administrator, ask(listTokens)},
      {"POST", "/postern/v1/tokens", Administrator,
       std::bind_front(answerToBody, context, createToken)},
      {"DELETE", "/postern/v1/tokens/{name}", Administrator, ask(deleteToken)},
      {"GET", "/postern/v1/network", Kubelet, std::bind_front(describeCallersNetwork, context)},
      {"GET", std::string(kPodNetworkLinkPath) + "{name}", Peer, ask(describeHeldPodNetwork)},
      {"POST", std::string(kHealthLinkPath), Peer, std::bind_front(tellHeldHealth, context)},
  };
}

}  // namespace postern::admin
