#include "async/cross_loop.h"
#include "gateway/filters/filters.h"
#include "gateway/proxy_paths.h"

namespace postern::gateway::filters {
namespace {

Answer serveWithPodNode(routing::Switchboard& switchboard, Exchange& exchange, Next next) {
  const kube::RequestInfo& info = exchange.info;
  const std::string key = fmt::format("{}/{}", info.inNamespace, nameBehindProxy(info.name));
  auto find = [&table = switchboard.table(), key] { return table.nodeOfPod(key); };
  exchange.podNode = co_await callOn(switchboard.loop(), std::move(find));
  co_return co_await next(exchange);
}

}  // namespace

Answer podNode(routing::Switchboard* switchboard, Exchange& exchange, Next next) {
  const kube::RequestInfo& info = exchange.info;
  const bool isStream = info.connects || info.subresource == "log";
  if (switchboard == nullptr || !isStream || info.resource != "pods" || !info.group.empty()) {
    return next(exchange);
  }
  return serveWithPodNode(*switchboard, exchange, next);
}

}  // namespace postern::gateway::filters
