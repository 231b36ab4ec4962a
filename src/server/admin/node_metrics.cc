#include "server/admin/node_metrics.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/metrics.h"
#include "server/admin/node_view.h"
#include "server/admin/nodes.h"

namespace postern::admin {
namespace {

std::optional<TunnelBytes> tunnelBytesOf(const NodeView& node) {
  if (!node.tunnel || node.health.traffic.total == 0) return std::nullopt;
  return TunnelBytes(**node.tunnel, node.health.traffic);
}

void addCacheAge(metrics::Report& report, const NodeView& node) {
  const auto age = apiCacheAgeOf(node);
  if (!age) return;
  report.gauge({"postern_node_api_cache_age_seconds", "Since the cache last had a server."},
               {{"node", node.name}, {"mode", node.object.apiCache}}, *age / 1s);
}

void addBytes(metrics::Report& report, const NodeView& node) {
  const auto bytes = tunnelBytesOf(node);
  if (!bytes) return;
  const auto add = [&](std::string_view purpose, uint64_t count) {
    report.counter({"postern_node_bytes_total", "Bytes of the node's tunnel, both ways."},
                   {{"node", node.name}, {"purpose", purpose}}, count);
  };
  add("streams", bytes->streams);
  add("podNetwork", bytes->podNetwork);
  add("api", bytes->api);
  add("overhead", bytes->overhead);
}

void addMonth(metrics::Report& report, const NodeView& node) {
  const auto bytes = tunnelBytesOf(node);
  if (!bytes || !bytes->month) return;
  report.gauge({"postern_node_month_bytes", "What 30 days come to, at the tunnel's rate."},
               {{"node", node.name}}, *bytes->month);
}

// Each adds to one metric.
constexpr std::array kNodeMetrics{addCacheAge, addBytes, addMonth};

}  // namespace

Task<std::string> NodeMetricsWriter::next() {
  const MachinesByNode nobody;
  auto names = namesAfter(context_, nobody, after_, kNodesInTurn);
  const std::vector<NodeView> nodes = co_await viewNodes(context_, nobody, std::move(names));
  metrics::Report report;
  for (const NodeView& node : nodes) kNodeMetrics.at(metric_)(report, node);

  std::string text = report.text();
  if (!text.empty() && std::exchange(hasHeading_, true)) {
    while (text.starts_with('#')) text.erase(0, text.find('\n') + 1);
  }
  if (nodes.size() == kNodesInTurn) {
    after_ = nodes.back().name;
  } else {
    ++metric_;
    after_.clear();
    hasHeading_ = false;
  }
  co_return text;
}

bool NodeMetricsWriter::isDone() const { return metric_ == kNodeMetrics.size(); }

}  // namespace postern::admin
