#include "async/cross_loop.h"
#include "gateway/filters/filters.h"
#include "gateway/proxy_paths.h"

namespace postern::gateway::filters {
namespace {

Answer serveWithPodNode(routing::DialDispatcher& dispatcher, Exchange& exchange, Next next) {
  const kube::RequestInfo& info = exchange.info;
  const std::string key = fmt::format("{}/{}", info.inNamespace, nameBehindProxy(info.name));
  auto find = [&table = dispatcher.table(), key] { return table.nodeOfPod(key); };
  exchange.podNode = co_await callOn(dispatcher.loop(), std::move(find));
  co_return co_await next(exchange);
}

}  // namespace

Answer podNode(routing::DialDispatcher* dispatcher, Exchange& exchange, Next next) {
  const kube::RequestInfo& info = exchange.info;
  const bool isStream = info.connects || info.subresource == "log";
  if (dispatcher == nullptr || !isStream || info.resource != "pods" || !info.group.empty()) {
    return next(exchange);
  }
  return serveWithPodNode(*dispatcher, exchange, next);
}

}  // namespace postern::gateway::filters
