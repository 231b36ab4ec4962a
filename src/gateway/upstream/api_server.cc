#include "gateway/upstream/api_server.h"

#include "base/log.h"
#include "base/scope_exit.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

constexpr Duration kBetweenChecks = 1s;
constexpr Duration kTimeForCheck = 3s;

std::string authorizationOf(const UpstreamAccess& access) {
  return access.token.empty() ? "" : "Bearer " + access.token;
}

}  // namespace

ApiServer::ApiServer(Network& network, Url url, const UpstreamAccess& access, bool logs)
    : url_(std::move(url)),
      logs_(logs),
      authorization_(authorizationOf(access)),
      own_(network, endpoint(access, access.own)),
      frontProxy_(network, endpoint(access, access.frontProxy)),
      anonymous_(network, endpoint(access, access.anonymous)) {}

http::Endpoint ApiServer::endpoint(const UpstreamAccess& access, const tls::Context& tls) const {
  return {url_, tls, access.serverName, access.proxy};
}

void ApiServer::useAccess(const UpstreamAccess& access) {
  authorization_ = authorizationOf(access);
  own_.replaceEndpoint(endpoint(access, access.own));
  frontProxy_.replaceEndpoint(endpoint(access, access.frontProxy));
  anonymous_.replaceEndpoint(endpoint(access, access.anonymous));
}

Task<Result<http::Response>> ApiServer::attempt(http::Request& request,
                                                std::unique_ptr<Source> body, SentAs sender) {
  ++requests_;
  ++underWay_;
  const ScopeExit answered([this] { --underWay_; });
  auto response = co_await sendAs(sender, request, std::move(body));
  if (!response && response.error().fault == Fault::Unreachable) setHealth(fail(response.error()));
  co_return response;
}

Task<Result<http::Response>> ApiServer::sendAs(SentAs sender, http::Request& request,
                                               std::unique_ptr<Source> body) {
  using enum http::Client::Connection;
  // The API server ends an HTTP/2 connection after an anonymous request.
  if (sender == SentAs::Nobody) return anonymous_.attempt(request.head(), std::move(body), Own);
  if (sender == SentAs::Postern && !authorization_.empty()) {
    request.headers.set("authorization", authorization_);
  }
  http::Client& client = sender == SentAs::Postern ? own_ : frontProxy_;
  return client.attempt(request.head(), std::move(body), request.isUpgrade() ? Own : Shared);
}

Task<> ApiServer::watchHealth(Signal& checked) {
  for (Backoff soon(100ms, kBetweenChecks);;) {
    setHealth(co_await withTimeout(kTimeForCheck, "its /readyz", check()));
    checked.notify();
    co_await sleepFor(health_ ? kBetweenChecks : soon.next());
  }
}

Task<Result<>> ApiServer::check() {
  http::Request request{.target = "/readyz",
                        .headers = {{"user-agent", "postern/" POSTERN_VERSION}}};
  const auto body =
      co_await kube::bodyOfSuccess(sendAs(SentAs::Postern, request, nullptr), http::kLargestHead);
  if (body) co_return {};
  // A server that is starting lists every check, and few lines are alike.
  if (body.error().fault == Fault::Internal) co_return fail(Fault::Internal, "its /readyz fails");
  co_return fail(body.error());
}

void ApiServer::setHealth(Result<> health) {
  if (logs_ && health && !health_) log::info("API server {} is healthy", url_.text());
  if (logs_ && !health && (health_ || health.error().message != health_.error().message)) {
    log::info("waiting for the API server: {}: {}", url_.text(), health.error().message);
  }
  health_ = std::move(health);
}

void ApiServer::report(metrics::Report& report) const {
  const std::string name = url_.text();
  const metrics::Labels labels{{"server", name}};
  report.gauge({"postern_upstream_healthy_loops", "Loops that find the API server healthy."},
               labels, health_.has_value());
  report.gauge({"postern_upstream_connections", "Shared connections to the API server."}, labels,
               own_.connectionCount() + frontProxy_.connectionCount());
  report.counter({"postern_upstream_requests_total", "Requests sent to the API server."}, labels,
                 requests_);
  report.counter(
      {"postern_upstream_retries_total", "Requests that it failed, and were sent again."}, labels,
      retries_);
}

}  // namespace postern::gateway
