#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Answer serveWatchedDial(pod_streams::EgressDials& dials, Nodes& nodes, Exchange& exchange,
                        Next next) {
  http::Response response = co_await next(exchange);
  const auto target = HostPort::parse(exchange.request.target);
  if (!response.switched || !target) co_return response;
  // Any user can have a dial to a pod cut, and that carries nobody's `logs` or `exec`.
  if (const auto node = nodes.identifyDial(*target)) {
    response.switched = dials.watch(std::move(response.switched), *node);
  }
  co_return response;
}

}  // namespace

Answer egressDials(pod_streams::EgressDials& dials, Nodes* nodes, Exchange& exchange, Next next) {
  if (nodes == nullptr || !exchange.caller.peer.isEgressSocket) return next(exchange);
  return serveWatchedDial(dials, *nodes, exchange, next);
}

}  // namespace postern::gateway::filters
