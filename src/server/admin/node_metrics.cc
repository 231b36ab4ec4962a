#include "server/admin/node_metrics.h"

#include <string>

namespace postern::admin {

metrics::Report metricsOfNodes(const json::Value& list) {
  metrics::Report report;
  for (const json::Value& node : json::items(list, "/items")) {
    const std::string name = json::text(node, "/name");
    const json::Value& traffic = json::at(node, "/traffic");
    for (const std::string purpose : {"streams", "podNetwork", "api", "overhead"}) {
      if (traffic.is_null()) break;
      report.counter({"postern_node_bytes_total", "Bytes of the node's tunnel, both ways."},
                     {{"node", name}, {"purpose", purpose}}, json::number(traffic, "/" + purpose));
    }
    if (json::at(traffic, "/month").is_number()) {
      report.gauge({"postern_node_month_bytes", "What 30 days come to, at the tunnel's rate."},
                   {{"node", name}}, json::number(traffic, "/month"));
    }
    if (const json::Value& cache = json::at(node, "/apiCache");
        json::at(cache, "/ageSeconds").is_number()) {
      report.gauge({"postern_node_api_cache_age_seconds", "Since the cache last had a server."},
                   {{"node", name}, {"mode", json::text(cache, "/mode")}},
                   json::number(cache, "/ageSeconds"));
    }
  }
  return report;
}

}  // namespace postern::admin
