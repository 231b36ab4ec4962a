#include "gateway/upstream/api_server.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "base/scope_exit.h"
#include "base/text.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

constexpr Duration kBetweenChecks = 1s;
constexpr Duration kTimeForCheck = 3s;
constexpr std::array kRefusals{Fault::Unauthenticated, Fault::Forbidden, Fault::NotFound};
constexpr std::string_view kLendsIdentity =
    "a proxy before the API server logs in for every caller, so Postern forwards only those whom "
    "it impersonates; give the API server's own address, or --forward-identity impersonation";

std::string authorizationOf(const UpstreamAccess& access) {
  return access.token.empty() ? "" : "Bearer " + access.token;
}

}  // namespace

ApiServer::ApiServer(Network& network, Url url, const UpstreamAccess& access, bool logs)
    : url_(std::move(url)), logs_(logs), authorization_(authorizationOf(access)) {
  using enum ConnectionKey::Credentials;
  for (const ConnectionKey::Credentials credentials : {Postern, FrontProxy, None}) {
    for (const ConnectionKey connectionKey :
         {ConnectionKey{credentials, false}, ConnectionKey{credentials, true}}) {
      clients_.try_emplace(connectionKey, network, endpoint(access, connectionKey));
    }
  }
}

http::Endpoint ApiServer::endpoint(const UpstreamAccess& access,
                                   ConnectionKey connectionKey) const {
  const std::array contexts{access.own, access.frontProxy, access.anonymous};
  return {url_, contexts[std::to_underlying(connectionKey.credentials)], access.serverName,
          access.proxy};
}

void ApiServer::useAccess(const UpstreamAccess& access) {
  authorization_ = authorizationOf(access);
  for (auto& [connectionKey, client] : clients_)
    client.replaceEndpoint(endpoint(access, connectionKey));
}

Task<Result<http::Response>> ApiServer::attempt(http::Request& request,
                                                std::unique_ptr<Source> body,
                                                ConnectionKey connectionKey) {
  ++requests_;
  ++underWay_;
  const ScopeExit answered([this] { --underWay_; });
  const bool mayBeLent =
      connectionKey.credentials != ConnectionKey::Credentials::Postern && lentUser_ != "";
  auto sending = mayBeLent ? sendForCaller(request, std::move(body), connectionKey)
                           : send(request, std::move(body), connectionKey);
  auto response = co_await std::move(sending);
  if (!response && response.error().fault == Fault::Unreachable) setHealth(fail(response.error()));
  co_return response;
}

// A lent identity would take the place of the caller's own.
Task<Result<http::Response>> ApiServer::sendForCaller(http::Request& request,
                                                      std::unique_ptr<Source> body,
                                                      ConnectionKey connectionKey) {
  if (!lentUser_) {
    const Result<> found = co_await findLentUser();
    if (!found) co_return fail(found.error().as(Fault::Unreachable).with(Retry::Safe));
  }
  if (lentUser_ == "") co_return co_await send(request, std::move(body), connectionKey);
  co_return kube::statusResponse({Fault::Unavailable, std::string(kLendsIdentity)});
}

Task<Result<>> ApiServer::findLentUser() {
  startQuestion();
  if (isAsking_) co_await answered_.wait();
  co_return lastQuestion_;
}

void ApiServer::startQuestion() {
  if (!std::exchange(isAsking_, true)) asking_.spawn(answerQuestion());
}

Task<> ApiServer::answerQuestion() {
  const ScopeExit done([this] { isAsking_ = false; });
  lastQuestion_ = co_await askForLentUser();
  answered_.notify();
}

Task<Result<>> ApiServer::askForLentUser() {
  http::Request request{.method = "POST",
                        .target = "/apis/authentication.k8s.io/v1/selfsubjectreviews",
                        .headers = {{"user-agent", "postern/" POSTERN_VERSION}}};
  request.setBody("application/json", "{}");
  auto asking = kube::bodyOfSuccess(
      send(request, std::move(request.body), {ConnectionKey::Credentials::None}),
      http::kSmallMessage);
  const auto body = co_await withTimeout(kTimeForCheck, "asking for its user", std::move(asking));
  std::string user;
  if (body) {
    user = json::text(json::parse(*body).value_or(nullptr), "/status/userInfo/username");
  } else if (!std::ranges::count(kRefusals, body.error().fault)) {
    co_return fail(body.error());
  }
  if (user == "system:anonymous") user.clear();
  if (logs_ && !user.empty() && user != lentUser_) {
    log::error("{} takes anyone for {}: {}", url_.text(), printable(user, 80), kLendsIdentity);
  }
  lentUser_ = std::move(user);
  co_return {};
}

Task<Result<http::Response>> ApiServer::send(http::Request& request, std::unique_ptr<Source> body,
                                             ConnectionKey connectionKey) {
  using enum http::Client::Connection;
  if (connectionKey.credentials == ConnectionKey::Credentials::Postern && !authorization_.empty()) {
    request.headers.set("authorization", authorization_);
  }
  // The API server ends an HTTP/2 connection after an anonymous request.
  const bool alone =
      connectionKey.credentials == ConnectionKey::Credentials::None || request.isUpgrade();
  return clients_.at(connectionKey).attempt(request.head(), std::move(body), alone ? Own : Shared);
}

Task<> ApiServer::watchHealth(Signal& checked, int checksPerQuestion) {
  int64_t checks = 0;
  for (Backoff soon(100ms, kBetweenChecks);;) {
    Result<> health = co_await withTimeout(kTimeForCheck, "its /readyz", check());
    // It may have been set up anew. If it does not say, the first request asks again.
    if (health && !health_ && !co_await findLentUser()) lentUser_.reset();
    // A proxy can change with no outage. If this gets no answer, the last one stands.
    if (health && health_ && ++checks % checksPerQuestion == 0) startQuestion();
    setHealth(std::move(health));
    checked.notify();
    co_await sleepFor(health_ ? kBetweenChecks : soon.next());
  }
}

Task<Result<>> ApiServer::check() {
  http::Request request{.target = "/readyz",
                        .headers = {{"user-agent", "postern/" POSTERN_VERSION}}};
  const auto body = co_await kube::bodyOfSuccess(
      send(request, nullptr, {ConnectionKey::Credentials::Postern}), http::kSmallMessage);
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
  for (const auto& [connectionKey, client] : clients_) {
    report.gauge({"postern_upstream_connections", "Shared connections to the API server."}, labels,
                 client.connectionCount());
  }
  report.counter({"postern_upstream_requests_total", "Requests sent to the API server."}, labels,
                 requests_);
  report.counter(
      {"postern_upstream_retries_total", "Requests that it failed, and were sent again."}, labels,
      retries_);
}

}  // namespace postern::gateway
