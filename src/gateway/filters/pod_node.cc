#include "gateway/filters/filters.h"
#include "gateway/proxy_paths.h"

namespace postern::gateway::filters {

Answer podNode(const Nodes* nodes, Exchange& exchange, Next next) {
  const kube::RequestInfo& info = exchange.info;
  const bool isStream = info.connects || info.subresource == "log";
  if (nodes != nullptr && isStream && info.resource == "pods" && info.group.empty()) {
    exchange.podNode =
        nodes->nodeOfPod(fmt::format("{}/{}", info.inNamespace, nameBehindProxy(info.name)));
  }
  return next(exchange);
}

}  // namespace postern::gateway::filters
