#include "gateway/filters/fairness.h"

#include "async/connection_share.h"
#include "auth/holder.h"
#include "base/text.h"
#include "gateway/displacement.h"
#include "gateway/priority.h"
#include "gateway/proxy_paths.h"

namespace postern::gateway::filters {
namespace {

// A crowd of anonymous addresses displaces none of a user's first streams.
constexpr ptrdiff_t kReservedForUser = 64;
// For what forwarding adds to a head, besides the identity.
constexpr size_t kRoomForAddedHeaders = 2048;

bool isAnonymous(const Exchange& exchange) {
  return exchange.user().inGroup(auth::kUnauthenticatedGroup);
}

std::string flowOf(const Exchange& exchange) {
  if (isAnonymous(exchange)) return auth::originOf(exchange.caller.peer);
  // Every node's kube-proxy is the same user, and one must not use up the others' share.
  const auth::ClientCertificate* certificate = exchange.caller.certificate();
  if (certificate != nullptr && !certificate->issuedTo.empty() &&
      certificate->kubeletOf().empty()) {
    return fmt::format("{} on {}", certificate->user, certificate->issuedTo);
  }
  return exchange.user().name;
}

// Whether it takes a connection of its own onwards.
bool travelsAlone(const Exchange& exchange) {
  const http::Request& request = exchange.request;
  if (isAnonymous(exchange) || request.isUpgrade() || request.isConnect()) return true;
  if (!exchange.caller.user->fitsInHeaders()) return true;
  http::Headers identity;
  exchange.caller.user->addToHeaders(identity, auth::kImpersonationHeaders);
  if (exchange.impersonation) exchange.user().addToHeaders(identity, auth::kImpersonationHeaders);
  size_t head = kRoomForAddedHeaders + identity.bytesHeld() + request.headers.bytesHeld();
  // Forwarding writes these once more.
  for (const std::string& hop : request.headers.all("x-forwarded-for")) head += hop.size() + 2;
  return head + request.target.size() + request.authority.size() > http::kSmallMessage;
}

std::string nodeAndItsPods(std::string_view node) {
  return fmt::format("node {} and its pods", node);
}

// The pod, node or host that a request leads on to, or nothing.
std::string streamTargetOf(const Exchange& exchange) {
  const kube::RequestInfo& info = exchange.info;
  if (exchange.request.isConnect())
    return HostPort::parse(exchange.request.target).value_or(HostPort()).host;
  const bool isScrape = info.resource == "nodes" && info.subresource == "metrics";
  if (!info.connects && info.subresource != "log" && !isScrape) return {};
  // The API server chooses a Service's pod, so any two Services may share a tunnel.
  if (info.group.empty() && info.resource == "services") return "Services";
  if (info.group.empty() && info.resource == "nodes") {
    return nodeAndItsPods(printable(nameBehindProxy(info.name), 253));
  }
  return fmt::format("{} {}/{}", info.resource, printable(info.inNamespace, 63),
                     printable(nameBehindProxy(info.name), 253));
}

}  // namespace

Task<http::Response> Fairness::operator()(Exchange& exchange, Next next) {
  const auth::Access access = exchange.route->access;
  // The one resource that Postern serves itself is a kubelet's metrics.
  const bool dials = access == auth::Access::Administrator &&
                     (exchange.request.isConnect() || exchange.info.isResource);
  if (access != auth::Access::ApiServer && !dials) return next(exchange);
  const kube::RequestInfo& info = exchange.info;
  const auto priority = priorityOf(exchange.user(), info);
  if (!priority) {
    if (!dials) exchange.annotate("postern/priority-level", "exempt");
    return next(exchange);
  }
  const Level& level = pools_.levels[std::to_underlying(*priority)];
  if (!dials) exchange.annotate("postern/priority-level", level.name);

  std::string flow = flowOf(exchange);
  if (!dials && !info.isLongRunning && !exchange.request.isUpgrade()) {
    return whenSeated(*priority, std::move(flow), exchange, next);
  }
  // An HTTP/1.1 connection carries this request alone. One of HTTP/2 may carry other users' too.
  // The egress socket has no share, and comes here if it impersonates.
  const ConnectionShare* share = exchange.caller.peer.share.get();
  const bool endsWithConnection = !exchange.request.overHttp2 && share != nullptr;
  auto displaced = endsWithConnection ? share->displaced() : std::make_shared<Latch>();
  const Result<> counted = countLongRunning(flow, exchange, displaced);
  if (!counted) return refuse(counted.error().within("too many requests").error());

  // These may wait long for a pod. But an anonymous one costs a connection to the API server.
  const bool anonymous = *priority == Priority::Anonymous;
  const bool needsNoSeat = dials || (info.isLongRunning && info.verb != "watch" && !anonymous);
  auto answer =
      needsNoSeat ? next(exchange) : whenSeated(*priority, std::move(flow), exchange, next);
  if (endsWithConnection) return answer;
  return unlessDisplaced(std::move(displaced), std::move(answer));
}

Task<http::Response> Fairness::whenSeated(Priority priority, std::string flow, Exchange& exchange,
                                          Next next) {
  // A fleet that asks all at once then queues here, and not before each step of dials and streams.
  if (Loop& loop = Loop::current(); loop.isBehind()) {
    constexpr size_t kQueuesOfLevel = Loop::kQueuesOfPostponed / kPriorityLevels.size();
    const size_t first = std::to_underlying(priority) * kQueuesOfLevel;
    co_await loop.postponed(first + (std::hash<std::string>()(flow) % kQueuesOfLevel));
  }
  Level& level = pools_.levels[std::to_underlying(priority)];
  const std::string& method = exchange.request.method;
  const bool reads = method == "GET" || method == "HEAD";
  auto seat = co_await (reads ? level.reads : level.writes).take(flow);
  if (!seat) {
    co_return co_await refuse(seat.error()
                                  .within("too many {} by {} at priority level {}",
                                          reads ? "reads" : "writes", flow, level.name)
                                  .error());
  }
  exchange.floods = seat->flowWaits();
  if (exchange.info.isLongRunning) co_return co_await answerWithin(timeToStart_, exchange, next);
  http::Response response = co_await next(exchange);
  if (response.switched) co_return response;
  // A client that is slow to take its responses keeps only its own requests waiting.
  seat->share();
  exchange.completion.then([held = *std::move(seat)](const CompletionHooks&) {});
  co_return response;
}

Result<> Fairness::countLongRunning(const std::string& flow, Exchange& exchange,
                                    const std::shared_ptr<Latch>& displaced) {
  const auto take = [&](FairShare& pool, const FairShare::Holder& holder) -> Result<> {
    TRY_ASSIGN(auto slot, pool.take(holder, displaced));
    exchange.completion.then([held = std::move(slot)](const CompletionHooks&) {});
    return {};
  };
  if (const std::string target = streamTargetOf(exchange); !target.empty()) {
    TRY(take(pools_.streamsToOneTarget, {fmt::format("{}, to {},", flow, target)}));
  }
  // The message names no node, since the caller has yet to be authorized.
  if (!exchange.podNode.empty() &&
      !take(pools_.streamsToOneTarget,
            {fmt::format("{}, to {},", flow, nodeAndItsPods(exchange.podNode))})) {
    return fail(Fault::Busy, "{} has its share of streams to that pod's node already", flow);
  }
  const FairShare::Holder holder{flow, isAnonymous(exchange) ? 0 : kReservedForUser};
  TRY(take(pools_.longRunning, holder));
  return travelsAlone(exchange) ? take(pools_.upgrades, holder) : Result<>();
}

}  // namespace postern::gateway::filters
