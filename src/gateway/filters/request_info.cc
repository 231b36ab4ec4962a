#include "gateway/filters/filters.h"

namespace postern::gateway::filters {

Answer requestInfo(const std::vector<auth::Route>& routes, Exchange& exchange, Next next) {
  const http::Request& request = exchange.request;
  std::string_view target = request.target;
  if (request.isConnect())
    target = request.headers.has(auth::kRelayHeader) ? auth::kRelayPath : auth::kConnectPath;
  auto info = kube::RequestInfo::parse(request.method, target);
  if (!info) return refuse(info.error());
  exchange.info = *std::move(info);
  if (request.isConnect()) exchange.annotate("postern/target", request.target);
  exchange.route = auth::findRoute(routes, exchange);
  if (exchange.route == nullptr) return refuse({Fault::NotFound, "there is no such route"});
  if (exchange.route->isTunnel) exchange.info.connects = exchange.info.isLongRunning = true;
  return next(exchange);
}

}  // namespace postern::gateway::filters
