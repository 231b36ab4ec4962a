#include "gateway/node_metrics.h"

#include <string>
#include <string_view>
#include <utility>

#include "kube/kubelet_metrics.h"

namespace postern::gateway {
namespace {

// A node must not put a page of its own on the API's origin.
bool isMetricsType(std::string_view type) {
  return !type.contains(',') &&
         (type.starts_with("text/plain") || type.starts_with("application/openmetrics-text") ||
          type.starts_with("application/vnd.google.protobuf"));
}

}  // namespace

Task<Result<http::Response>> serveNodeMetrics(KubeletClient& kubelets, auth::Call& call) {
  const std::string prefix = "/api/v1/nodes/" + call.argument;
  const std::string path = call.info.path.substr(prefix.size());
  if (!kube::isKubeletMetricsPath(path)) {
    co_return fail(Fault::NotFound,
                   "a node has only metrics, metrics/cadvisor, metrics/probes and "
                   "metrics/resource");
  }
  // Nothing else of the caller's reaches the kubelet, and nothing else of the kubelet's comes back.
  http::Headers asked;
  for (const std::string_view name : {"accept", "accept-encoding"}) {
    for (const std::string& value : call.request.headers.all(name)) asked.add(name, value);
  }
  CO_TRY_ASSIGN(http::Response scraped,
                co_await kubelets.scrape(call.argument, path, std::move(asked)));
  const std::string_view type = scraped.headers.get("content-type");
  http::Response response{.headers = {{"content-type", isMetricsType(type) ? type : "text/plain"},
                                      {"x-content-type-options", "nosniff"}},
                          .body = std::move(scraped.body)};
  if (scraped.headers.has("content-encoding"))
    response.headers.add("content-encoding", scraped.headers.get("content-encoding"));
  co_return response;
}

}  // namespace postern::gateway
