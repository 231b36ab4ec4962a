#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Answer serveWatchedDial(pod_streams::EgressDials& dials, Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  if (response.switched) response.switched = dials.watch(std::move(response.switched));
  co_return response;
}

}  // namespace

Answer egressDials(pod_streams::EgressDials& dials, Exchange& exchange, Next next) {
  if (!exchange.caller.peer.isEgressSocket) return next(exchange);
  return serveWatchedDial(dials, exchange, next);
}

}  // namespace postern::gateway::filters
