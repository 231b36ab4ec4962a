#include "gateway/filters/fairness.h"

#include "auth/holder.h"
#include "base/text.h"
#include "gateway/priority.h"
#include "io/connection_share.h"

namespace postern::gateway::filters {
namespace {

// A crowd of anonymous addresses displaces none of a user's first streams.
constexpr ptrdiff_t kReservedForUser = 64;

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

// The pod, Service, node or host that a request leads on to, or nothing.
std::string streamTargetOf(const Exchange& exchange) {
  const kube::RequestInfo& info = exchange.info;
  if (exchange.request.isConnect())
    return HostPort::parse(exchange.request.target).value_or(HostPort()).host;
  if (!info.connects && info.subresource != "log") return {};
  // A proxy's name may be [SCHEME:]NAME:PORT.
  const auto parts = splitAt(info.name, ':');
  const std::string_view name = parts.empty() ? "" : parts[parts.size() == 3 ? 1 : 0];
  return fmt::format("{} {}/{}", info.resource, printable(info.inNamespace, 63),
                     printable(name, 253));
}

}  // namespace

Fairness::Fairness(const Settings& settings, size_t loops, SharedPools& pools)
    : timeToStart_(settings.requestTimeout), pools_(pools) {
  for (const PriorityLevel& level : kPriorityLevels) {
    const auto part = [&](size_t seats) { return seats * level.percent / 100 / loops; };
    levels_.emplace_back(level.name, part(settings.readSeats), part(settings.writeSeats),
                         settings.requestTimeout / 4);
  }
}

Task<http::Response> Fairness::operator()(Exchange& exchange, Next next) {
  const auth::Access access = exchange.route->access;
  const bool dials = access == auth::Access::Administrator && exchange.request.isConnect();
  if (access != auth::Access::ApiServer && !dials) return next(exchange);
  const kube::RequestInfo& info = exchange.info;
  const auto priority = priorityOf(exchange.user(), info);
  if (!priority) {
    if (!dials) exchange.annotate("postern/priority-level", "exempt");
    return next(exchange);
  }
  Level& level = levels_[std::to_underlying(*priority)];
  if (!dials) exchange.annotate("postern/priority-level", level.name);

  std::string flow = flowOf(exchange);
  if (dials || info.isLongRunning || exchange.request.isUpgrade()) {
    const Result<> counted = countLongRunning(flow, exchange);
    if (!counted) return refuse(counted.error().within("too many requests").error());
  }
  // These may wait long for a pod. But an anonymous one costs a connection to the API server.
  const bool anonymous = *priority == Priority::Anonymous;
  if (dials || (info.isLongRunning && info.verb != "watch" && !anonymous)) return next(exchange);
  return whenSeated(level, std::move(flow), exchange, next);
}

Task<http::Response> Fairness::whenSeated(Level& level, std::string flow, Exchange& exchange,
                                          Next next) {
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
  exchange.ending.then([held = *std::move(seat)](const Ending&) {});
  co_return response;
}

Result<> Fairness::countLongRunning(const std::string& flow, Exchange& exchange) {
  // The egress socket has no share, and comes here if it impersonates.
  const ConnectionShare* share = exchange.caller.peer.share.get();
  const auto take = [&](FairShare& pool, const FairShare::Holder& holder) -> Result<> {
    TRY_ASSIGN(auto slot, pool.take(holder, share != nullptr ? share->displaced() : nullptr));
    exchange.ending.then([held = std::move(slot)](const Ending&) {});
    return {};
  };
  if (const std::string target = streamTargetOf(exchange); !target.empty()) {
    TRY(take(pools_.streamsToOneTarget, {fmt::format("{}, to {},", flow, target)}));
  }
  const bool anonymous = isAnonymous(exchange);
  const FairShare::Holder holder{flow, anonymous ? 0 : kReservedForUser};
  TRY(take(pools_.longRunning, holder));
  const bool isAlone = anonymous || exchange.request.isUpgrade() || exchange.request.isConnect();
  return isAlone ? take(pools_.upgrades, holder) : Result<>();
}

void Fairness::report(metrics::Report& report) const {
  for (const Level& level : levels_) {
    for (const FairQueue* queue : {&level.reads, &level.writes}) {
      const metrics::Labels labels{{"level", level.name},
                                   {"kind", queue == &level.reads ? "read" : "write"}};
      report.gauge({"postern_seats_taken", "Requests that hold a seat."}, labels, queue->taken());
      report.gauge({"postern_requests_waiting", "Requests that wait for a seat."}, labels,
                   queue->waiting());
      report.counter({"postern_requests_shed_total", "Requests that got no seat."}, labels,
                     queue->refused());
    }
  }
}

}  // namespace postern::gateway::filters
