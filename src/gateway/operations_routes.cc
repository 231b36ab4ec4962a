#include "gateway/operations_routes.h"

#include "net/http/query.h"

namespace postern::gateway {
namespace {

using Reply = Task<Result<http::Response>>;

Reply reportLive(auth::Call& /*call*/) { co_return http::Response::text(200, "ok"); }

Reply reportReady(const std::vector<ReadinessCheck>& checks, auth::Call& call) {
  const http::Query query(call.request.target);
  Result<> ready;
  std::string lines;
  for (const ReadinessCheck& check : checks) {
    const bool excluded = query.lists("exclude", check.name);
    const Result<> outcome = excluded ? Result<>() : check.run();
    lines += outcome ? fmt::format("[+]{} {}ok\n", check.name, excluded ? "excluded: " : "")
                     : fmt::format("[-]{} failed: {}\n", check.name, outcome.error().message);
    if (ready) ready = outcome;
  }
  if (query.get("verbose")) {
    lines += ready ? "readyz check passed\n" : "readyz check failed\n";
    co_return http::Response::text(ready ? 200 : 503, lines);
  }
  CO_TRY(ready);
  co_return http::Response::text(200, "ok");
}

Reply reportMetrics(const GatherMetrics& gather, auth::Call& /*call*/) {
  const metrics::Report report = co_await gather();
  co_return http::Response::of(200, "text/plain; version=0.0.4; charset=utf-8", report.text());
}

}  // namespace

Result<> requireThat(bool holds, std::string_view otherwise) {
  if (holds) return {};
  return fail(Fault::Unavailable, "{}", otherwise);
}

std::vector<auth::Route> operationsRoutes(std::vector<ReadinessCheck> checks,
                                          GatherMetrics gather) {
  using enum auth::Access;
  return {
      {"GET", "/postern/livez", Anyone, reportLive},
      {"GET", "/postern/readyz", Anyone, std::bind_front(reportReady, std::move(checks))},
      {"GET", "/postern/metrics", Administrator, std::bind_front(reportMetrics, std::move(gather))},
  };
}

void reportExpiries(metrics::Report& report, const pki::Expiries& expiries) {
  for (const auto& [name, end] : expiries) {
    report.gauge({"postern_certificate_expiry_timestamp_seconds", "When a certificate ends."},
                 {{"certificate", name}}, end.time_since_epoch().count());
  }
}

Task<Result<http::Response>> noSuchRoute(auth::Call& call) {
  co_return fail(Fault::NotFound, "Postern has no route for {} {}", call.request.method,
                 call.request.path());
}

}  // namespace postern::gateway
