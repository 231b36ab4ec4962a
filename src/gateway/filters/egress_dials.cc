#include "async/cross_loop.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

Answer serveWatchedDial(pod_streams::EgressDials& dials, routing::DialDispatcher& dispatcher,
                        Exchange& exchange, Next next) {
  http::Response response = co_await next(exchange);
  const auto target = HostPort::parse(exchange.request.target);
  if (!response.switched || !target) co_return response;
  // Any user can have a dial to a pod cut, and that carries nobody's `logs` or `exec`.
  auto find = [&dispatcher, to = *target] {
    auto node = dispatcher.table().kubeletAt(to);
    if (node) dispatcher.noteKubeletDial(to);
    return node;
  };
  if (const auto node = co_await callOn(dispatcher.loop(), std::move(find))) {
    response.switched = dials.watch(std::move(response.switched), *node);
  }
  co_return response;
}

}  // namespace

Answer egressDials(pod_streams::EgressDials& dials, routing::DialDispatcher* dispatcher,
                   Exchange& exchange, Next next) {
  if (dispatcher == nullptr || !exchange.caller.peer.isEgressSocket) return next(exchange);
  return serveWatchedDial(dials, *dispatcher, exchange, next);
}

}  // namespace postern::gateway::filters
