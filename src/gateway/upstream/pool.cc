#include "gateway/upstream/pool.h"

#include <algorithm>

#include "gateway/upstream/held_bodies.h"
#include "net/http/query.h"

namespace postern::gateway {
namespace {

// Beyond one for each server, for connections that end just as they are used.
constexpr size_t kSpareAttempts = 3;

// How a stopping API server turns requests away.
bool asksForAnotherServer(const http::Response& response) {
  return response.status == 503 && response.headers.has("retry-after");
}

Error explainFailure(const Error& error, bool hadNoEffect) {
  if (error.fault == Fault::Busy) return error;
  if (hadNoEffect) {
    return error.as(Fault::Unavailable).within("apiserver not ready").error();
  }
  return error.within("the API server did not answer, and the request may have taken effect")
      .error();
}

}  // namespace

Pool::Pool(Network& network, const std::vector<Url>& servers, const UpstreamAccess& access,
           bool logs) {
  for (const Url& url : servers) servers_.emplace_back(network, url, access, logs);
}

Task<Result<http::Response>> Pool::send(http::Request& request, Handling handling) {
  const auto body = RewindableBody::takeFrom(request);
  ApiServer* server = nullptr;
  for (size_t attemptsLeft = servers_.size() + kSpareAttempts;; server->noteRetry()) {
    server = &choose(server);
    auto response = co_await server->attempt(request, body ? body->fromStart() : nullptr,
                                             handling.connectionKey);
    if (response && response->body && !handling.streams) {
      if (auto held = co_await holdStart(*response); !held) {
        response = fail(held.error().as(Fault::Broken).with(Retry::Unsafe));
      }
    }
    const bool mayRetry = --attemptsLeft > 0 && (!body || body->canRewind());
    if (response) {
      const bool moved =
          handling.harmless && asksForAnotherServer(*response) && hasHealthyBesides(server);
      if (moved && mayRetry) continue;
      co_return response;
    }
    if (body && body->failure()) co_return fail(*body->failure());
    const Error& error = response.error();
    const bool isSafe = error.retry == Retry::Safe || handling.harmless;
    const bool areAllDown = error.fault == Fault::Unreachable && attemptsLeft <= kSpareAttempts &&
                            !hasHealthyBesides(server);
    if (!mayRetry || !isSafe || areAllDown) co_return fail(explainFailure(error, isSafe));
  }
}

// The best by health, then by not having just failed, then by load; among equals, each in turn.
ApiServer& Pool::choose(const ApiServer* failed) {
  const auto rank = [&](const ApiServer& server) {
    return std::tuple(!server.health(), &server == failed, server.underWay());
  };
  ApiServer* best = &servers_[++turn_ % servers_.size()];
  for (size_t i = 1; i < servers_.size(); ++i) {
    ApiServer& other = servers_[(turn_ + i) % servers_.size()];
    if (rank(other) < rank(*best)) best = &other;
  }
  return *best;
}

kube::Api::Sender Pool::sender() { return std::bind_front(&Pool::sendOwn, this); }

std::map<std::string, kube::Api::Sender> Pool::senders() {
  const auto sendTo = [](ApiServer* server, http::Request request) -> Task<Result<http::Response>> {
    co_return co_await server->attempt(request, std::move(request.body),
                                       {ConnectionKey::Credentials::Postern});
  };
  std::map<std::string, kube::Api::Sender> all;
  for (ApiServer& server : servers_) all[server.url().text()] = std::bind_front(sendTo, &server);
  return all;
}

Task<Result<http::Response>> Pool::sendOwn(http::Request request) {
  // These two groups hold reviews, and store nothing.
  const bool harmless = request.method == "GET" ||
                        request.target.starts_with("/apis/authentication.k8s.io/") ||
                        request.target.starts_with("/apis/authorization.k8s.io/");
  const bool watches = http::Query(request.target).get("watch").has_value();
  co_return co_await send(request, {{ConnectionKey::Credentials::Postern}, harmless, watches});
}

void Pool::useAccess(const UpstreamAccess& access) {
  for (ApiServer& server : servers_) server.useAccess(access);
}

Task<> Pool::watchHealth() {
  TaskSet watching;
  for (ApiServer& server : servers_)
    watching.spawnEssential("checks an API server's health", server.watchHealth(checked_));
  co_await watching.untilEmpty();
}

bool Pool::hasHealthyBesides(const ApiServer* server) const {
  return std::ranges::any_of(
      servers_, [&](const ApiServer& other) { return &other != server && other.health(); });
}

Result<> Pool::checkHealthy() const {
  if (hasHealthyBesides(nullptr)) return {};
  return fail(Fault::Unavailable, "apiserver not ready: none is healthy, and the log says why");
}

Task<> Pool::untilHealthy() {
  while (!checkHealthy()) co_await checked_.wait();
}

void Pool::report(metrics::Report& report) const {
  reportTraffic(report);
  for (const ApiServer& server : servers_) {
    report.gauge({"postern_upstream_healthy_loops", "Workers that find the API server healthy."},
                 {{"server", server.url().text()}}, server.health().has_value());
  }
}

void Pool::reportTraffic(metrics::Report& report) const {
  for (const ApiServer& server : servers_) server.report(report);
}

}  // namespace postern::gateway
