#include "gateway/filters/drain.h"

namespace postern::gateway::filters {
namespace {

Task<http::Response> serveLast(Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  response.lastOnConnection = true;
  co_return response;
}

Task<http::Response> sendElsewhere() {
  http::Response response = co_await refuse({Fault::Unavailable, "the server is shutting down"});
  response.headers.add("retry-after", "1");
  response.lastOnConnection = true;
  co_return response;
}

}  // namespace

Task<http::Response> Drain::operator()(Exchange& exchange, Next next) {
  const auth::Access access = exchange.route->access;
  // Health is still reported, and a request that is finishing, here or at another server, may need
  // the API server's dials.
  const bool isNeeded = access == auth::Access::Peer || exchange.caller.peer.isEgressSocket;
  if (access == auth::Access::Anyone) return next(exchange);
  if (refusing_ && !isNeeded) return sendElsewhere();

  const bool isStream = exchange.info.isLongRunning || exchange.request.isUpgrade();
  if (!exchange.route->isTunnel && exchange.info.verb != "watch") {
    WaitGroup& group = isStream ? streams_ : underWay_;
    group.enter();
    exchange.completion.then([&group](const CompletionHooks&) { group.leave(); });
  }
  if (exchange.request.isConnect()) return serveDial(exchange, next);
  return isLeaving_ && !isNeeded ? serveLast(exchange, next) : next(exchange);
}

Task<http::Response> Drain::serveDial(Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  if (response.switched) response.switched = dials_.watch(std::move(response.switched));
  co_return response;
}

Task<> Drain::finish() {
  refusing_ = true;
  co_await underWay_.untilNone();
}

}  // namespace postern::gateway::filters
