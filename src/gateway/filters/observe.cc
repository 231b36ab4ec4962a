#include "gateway/filters/observe.h"

#include <algorithm>
#include "base/log.h"
#include "base/rate_limit.h"
#include "base/scope_exit.h"

namespace postern::gateway::filters {
namespace {

std::string_view knownVerb(std::string_view verb) {
  static constexpr std::array<std::string_view, 10> kVerbs{
      "get",  "list",   "watch", "create", "update", "patch", "delete", "deletecollection",
      "post", "connect"};
  const auto* found = std::ranges::find(kVerbs, verb);
  return found != kVerbs.end() ? *found : "other";
}

bool mayLogRefusedTunnel() {
  static RateLimit rate(100, 10);  // All loops write to one log.
  return rate.allows(Clock::now());
}

void logAccess(LineLog& log, const Exchange& exchange) {
  constexpr size_t kUsualLine = 1024;
  constexpr size_t kLongestPath = 1024;
  constexpr size_t kLongestMethod = 32;
  const std::string_view path = exchange.request.path().substr(0, kLongestPath);
  json::Object line{{"time", formatMicroTime(systemNow())},
                    {"auditID", exchange.auditId},
                    {"traceID", exchange.traceId},
                    {"address", exchange.caller.peer.address.host},
                    {"user", exchange.caller.user->name},
                    {"method", exchange.request.method.substr(0, kLongestMethod)},
                    {"path", path},
                    {"verb", exchange.info.verb.substr(0, kLongestMethod)},
                    {"status", exchange.completion.status},
                    {"seconds", toSeconds(Clock::now() - exchange.arrived)},
                    {"aborted", !exchange.completion.delivered}};
  log.write(kUsualLine + path.size(),
            [fields = std::move(line)] { return json::serialize(fields); });
}

}  // namespace

Task<http::Response> Observe::operator()(Exchange& exchange, Next next) {
  // By then the route is known, even if the client leaves first.
  const ScopeExit leaving([&] { awaitEnd(exchange); });
  http::Response response = co_await next(exchange);
  // Stock agents do not show why they were refused.
  if (response.isRefusal() && exchange.route != nullptr && exchange.route->isTunnel &&
      exchange.route->access != auth::Access::Administrator && mayLogRefusedTunnel()) {
    log::warning("refused a tunnel from {}: {}", exchange.caller.peer.address.text(),
                 response.reason);
  } else if (response.isRefusal()) {
    log::debug("{} {} from {}: {}", exchange.request.method, exchange.request.path(),
               exchange.caller.peer.address.text(), response.reason);
  }
  co_return response;
}

void Observe::awaitEnd(Exchange& exchange) {
  const std::string_view route = exchange.route != nullptr ? exchange.route->path.c_str() : "none";
  Traffic& traffic = traffic_[{route, knownVerb(exchange.info.verb)}];
  if (exchange.info.isLongRunning) {
    ++longRunning_;
    exchange.completion.then([this, &traffic](const CompletionHooks& completion) {
      ++traffic.byStatus[completion.status];
      --longRunning_;
    });
  } else {
    exchange.completion.then(
        [&traffic, arrived = exchange.arrived](const CompletionHooks& completion) {
          ++traffic.byStatus[completion.status];
          traffic.durations.observe(Clock::now() - arrived);
        });
  }
  if (accessLog_ == nullptr) return;
  exchange.completion.then([this, kept = exchange.shared_from_this()](const CompletionHooks&) {
    logAccess(*accessLog_, *kept);
  });
}

void Observe::report(metrics::Report& report) const {
  for (const auto& [key, traffic] : traffic_) {
    const auto& [route, verb] = key;
    for (const auto& [status, count] : traffic.byStatus) {
      report.counter({"postern_requests_total", "Requests that have ended."},
                     {{"route", route}, {"verb", verb}, {"code", std::to_string(status)}}, count);
    }
    report.histogram({"postern_request_duration_seconds", "Time to answer a short request."},
                     {{"route", route}, {"verb", verb}}, traffic.durations);
  }
  report.gauge({"postern_long_running_requests", "Watches and other streams that are open."}, {},
               longRunning_);
}

}  // namespace postern::gateway::filters
