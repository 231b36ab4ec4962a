#include "gateway/filters/kubelet_route.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "gateway/cluster_objects.h"
#include "gateway/proxy_paths.h"

namespace postern::gateway::filters {
namespace {

constexpr size_t kMostBytesOfDialledHosts = size_t{4} << 20;
constexpr Duration kLifeOfDialledHost = 30s;
// The API server answers at once, unless it is looking a name up.
constexpr Duration kTimeToProvokeDial = 2s;

Error misrouted(const std::string& node, const Nodes::Host& dialled) {
  const std::string_view remedy =
      Ip::parse(dialled.host)
          ? "give the node a host name, and put Hostname first in the API server's "
            "--kubelet-preferred-address-types"
          : "give its kubelet a --hostname-override of its own";
  return {Fault::Unreachable,
          fmt::format("the API server dials node {} at {}, which leads to node {}; {}", node,
                      printable(dialled.host, 253), dialled.otherNode, remedy)};
}

}  // namespace

KubeletRoute::KubeletRoute(Pool* pool, Forwarding forwarding, const auth::Authorizer& authorizer,
                           Nodes* nodes)
    : authorizer_(authorizer),
      nodes_(nodes),
      dialledHosts_(kMostBytesOfDialledHosts, kLifeOfDialledHost) {
  if (pool != nullptr && nodes != nullptr) forwarder_.emplace(*pool, forwarding);
}

Task<http::Response> KubeletRoute::operator()(Exchange& exchange, Next next) {
  if (!forwarder_) return next(exchange);
  Target target = targetOf(exchange);
  // Port 0 leads nowhere, and `doctor` asks for it.
  if (target.node.empty() || target.port == 0) return next(exchange);
  return check(std::move(target), exchange, next);
}

KubeletRoute::Target KubeletRoute::targetOf(const Exchange& exchange) {
  const kube::RequestInfo& info = exchange.info;
  // A pod's proxy is dialled at the pod's address.
  if (info.subresource != "proxy") return {exchange.podNode};
  if (info.resource != "nodes" || !info.group.empty()) return {};
  Target target{std::string(nameBehindProxy(info.name))};
  if (const size_t colon = info.name.rfind(':'); colon != std::string::npos) {
    target.port = parseNumber<uint16_t>(std::string_view(info.name).substr(colon + 1));
  }
  return target;
}

Task<http::Response> KubeletRoute::check(Target target, Exchange& exchange, Next next) {
  const Hosts hosts = nodes_->hostsOf(target.node, target.port);
  if (std::ranges::all_of(hosts, [](const auto& one) { return one.otherNode.empty(); })) {
    co_return co_await next(exchange);
  }
  const Result<size_t> dialled = co_await findDialledHost(target.node, hosts);
  if (!dialled) co_return co_await refuse(dialled.error());
  if (hosts[*dialled].otherNode.empty()) co_return co_await next(exchange);

  // The refusal names nodes, which is not for everyone to hear.
  const auto verdict = co_await authorizer_(exchange.user(), exchange.info);
  if (!verdict) co_return co_await refuse(verdict.error());
  if (!verdict->allows())
    co_return auth::forbidden(exchange.user(), exchange.info, verdict->reason);
  const Error why = misrouted(target.node, hosts[*dialled]);
  if (logging_.allows(Clock::now())) log::warning("refused a request: {}", why.message);
  co_return co_await refuse(why);
}

// Only the API server knows its --kubelet-preferred-address-types. Where its answer shows no dial,
// as when it cannot look the host name up, it is taken to have the order that Postern prints.
Task<Result<size_t>> KubeletRoute::findDialledHost(const std::string& node, const Hosts& hosts) {
  if (hosts.size() == 1) co_return 0;
  std::string key = node;
  for (const auto& one : hosts) key.append(" ").append(one.host);
  if (const size_t* known = dialledHosts_.find(key, Clock::now())) co_return *known;

  const auto answer = co_await withTimeout(kTimeToProvokeDial, "asking", provokeDial(node));
  if (!answer && answer.error().fault != Fault::Timeout) co_return fail(answer.error());
  const auto shown = std::ranges::find_if(hosts, [&](const auto& one) {
    return answer && answer->contains(nodes_->refusalOfPortZero(one.host));
  });
  const size_t dialled = shown != hosts.end() ? static_cast<size_t>(shown - hosts.begin()) : 0;
  dialledHosts_.put(key, dialled, Clock::now(), key.size());
  co_return dialled;
}

// Has the API server dial the node's port 0. Its answer repeats Postern's refusal of that dial.
Task<Result<std::string>> KubeletRoute::provokeDial(const std::string& node) {
  http::Request request{.target = fmt::format("/api/v1/nodes/{}:0/proxy/", node),
                        .headers = {{"user-agent", "postern/" POSTERN_VERSION}}};
  const auth::Peer self{.address = {"127.0.0.1", 0}};
  const auth::SharedUser user =
      std::make_shared<auth::User>(auth::User{.name = std::string(kKubeletClientUser)});
  const auth::Call call{request, {self, auth::Caller::Proof::Certificate, user}};
  CO_TRY_ASSIGN(const http::Response response, co_await forwarder_.value().forward(call, request));
  if (response.status == 429) co_return fail(Fault::Busy, "the API server has too many requests");
  CO_TRY_ASSIGN(std::string answer, co_await http::readBody(response.body, http::kSmallMessage));
  const bool triedToDial = response.status < 500 || answer.contains(":0");
  if (response.status != 401 && response.status != 403 && triedToDial) co_return answer;
  co_return fail(Fault::Unavailable,
                 "cannot tell where the API server dials this node, whose address is another's "
                 "too: it answers {} to {}",
                 response.status, kKubeletClientUser);
}

}  // namespace postern::gateway::filters
