#include "gateway/filters/fairness.h"

#include "gateway/priority.h"

namespace postern::gateway::filters {

Fairness::Fairness(const Settings& settings, size_t loops)
    : timeToStart_(settings.requestTimeout), longRunningPerUser_(settings.longRunningPerUser) {
  for (const PriorityLevel& level : kPriorityLevels) {
    const auto part = [&](size_t seats) { return seats * level.percent / 100 / loops; };
    levels_.emplace_back(level.name, part(settings.readSeats), part(settings.writeSeats),
                         settings.requestTimeout / 4);
  }
}

Task<http::Response> Fairness::operator()(Exchange& exchange, Next next) {
  if (exchange.route->access != auth::Access::ApiServer) return next(exchange);
  const kube::RequestInfo& info = exchange.info;
  const auto priority = priorityOf(exchange.user(), info);
  if (!priority) {
    exchange.annotate("postern/priority-level", "exempt");
    return next(exchange);
  }
  Level& level = levels_[std::to_underlying(*priority)];
  exchange.annotate("postern/priority-level", level.name);

  const bool anonymous = *priority == Priority::Anonymous;
  const std::string& flow = anonymous ? exchange.caller.peer.address.host : exchange.user().name;
  if ((info.isLongRunning || exchange.request.isUpgrade()) && !countLongRunning(flow, exchange)) {
    return refuse({Fault::Busy, fmt::format("too many requests: {} has {} long-running ones open",
                                            flow, longRunningPerUser_)});
  }
  // These may wait long for a pod. But an anonymous one costs a connection to the API server.
  if (info.isLongRunning && info.verb != "watch" && !anonymous) return next(exchange);
  return whenSeated(level, flow, exchange, next);
}

Task<http::Response> Fairness::whenSeated(Level& level, std::string_view flow, Exchange& exchange,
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

bool Fairness::countLongRunning(const std::string& flow, Exchange& exchange) {
  const auto count = longRunning_.try_emplace(flow).first;
  if (count->second == longRunningPerUser_) return false;
  ++count->second;
  exchange.ending.then([this, count](const Ending&) {
    if (--count->second == 0) longRunning_.erase(count);
  });
  return true;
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
