#include "gateway/filters/drain.h"

namespace postern::gateway::filters {
namespace {

Task<http::Response> sendElsewhere() {
  http::Response response = co_await refuse({Fault::Unavailable, "the server is shutting down"});
  response.headers.add("retry-after", "1");
  response.lastOnConnection = true;
  co_return response;
}

}  // namespace

Task<http::Response> Drain::operator()(Exchange& exchange, Next next) {
  // Health is still reported, and a request that is finishing may need the API server's dials.
  if (exchange.route->access == auth::Access::Anyone || exchange.caller.peer.isEgressSocket) {
    return next(exchange);
  }
  if (refusing_) return sendElsewhere();
  if (!exchange.info.isLongRunning && !exchange.request.isUpgrade()) {
    underWay_.enter();
    exchange.ending.then([this](const Ending&) { underWay_.leave(); });
  }
  return next(exchange);
}

Task<> Drain::finish() {
  refusing_ = true;
  co_await underWay_.untilNone();
}

}  // namespace postern::gateway::filters
