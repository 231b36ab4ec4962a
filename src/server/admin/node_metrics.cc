#include "server/admin/node_metrics.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/metrics.h"
#include "server/admin/node_view.h"
#include "server/admin/nodes.h"

namespace postern::admin {

struct NodeSample {
  // Only of a node that is not ok.
  struct Trouble {
    std::string_view cause;
    std::string outage;
    std::string summary;
    std::string next;
  };

  std::string name;
  bool isConnected = false;
  fleet::Health health = fleet::Health::Ok;
  uint32_t reconnections = 0;
  WallTime since;
  std::unique_ptr<const Trouble> trouble;
  std::optional<WallTime> lastSeen;
  std::optional<WallTime> expires;
  Duration roundTrip{};
  std::optional<TunnelBytes> bytes;
  std::optional<Duration> cacheAge;
  bool hasCacheOnDisk = false;
};

namespace {

// So many take a millisecond or two to write.
constexpr size_t kSamplesInTurn = 512;

NodeSample sampleOf(const NodeView& node) {
  const fleet::Diagnosis& found = node.diagnosis;
  const auto& connections = node.history.connections;
  NodeSample sample{.name = node.name,
                    .isConnected = node.tunnel.has_value(),
                    .health = found.health,
                    .reconnections = connections.empty() ? 0 : connections.back().number,
                    .since = found.since.value_or(WallTime()),
                    .lastSeen = fleet::lastSeen(node.history, node.tunnel.has_value()),
                    .roundTrip = node.health.roundTrip,
                    .cacheAge = apiCacheAgeOf(node),
                    .hasCacheOnDisk = node.object.apiCache == "disk"};
  if (found.health != fleet::Health::Ok) {
    sample.trouble =
        std::make_unique<NodeSample::Trouble>(found.cause, found.outage ? found.outage->id() : "",
                                              std::string(found.fixedSummary()), found.next);
  }
  if (node.record && found.health != fleet::Health::Retired)
    sample.expires = node.record->firstExpiry();
  if (node.tunnel && node.health.traffic.total > 0)
    sample.bytes.emplace(**node.tunnel, node.health.traffic);
  return sample;
}

Task<std::deque<NodeSample>> sampleAllNodes(AdminContext context) {
  const MachinesByNode waiting = co_await findWaiting(context, "");
  for (std::deque<NodeSample> all;; co_await Loop::current().nextTurn()) {
    auto names = namesAfter(context, waiting, all.empty() ? "" : all.back().name, kNodesInTurn);
    const std::vector<NodeView> nodes = co_await viewNodes(context, waiting, std::move(names));
    for (const NodeView& node : nodes) all.push_back(sampleOf(node));
    if (nodes.size() < kNodesInTurn) co_return all;
  }
}

void reportConnected(metrics::Report& report, const NodeSample& node) {
  report.gauge({"postern_node_connected", "Whether the node has a tunnel to any server."},
               {{"node", node.name}}, node.isConnected);
}

void reportDiagnosis(metrics::Report& report, const NodeSample& node) {
  constexpr metrics::Metric kDiagnosis{"postern_node_diagnosis_timestamp_seconds",
                                       "Since when the labels hold, or 0 if that is not known."};
  const auto since = node.since.time_since_epoch().count();
  if (!node.trouble)
    return report.gauge(kDiagnosis, {{"node", node.name}, {"health", nameOf(node.health)}}, since);
  report.gauge(kDiagnosis,
               {{"node", node.name},
                {"health", nameOf(node.health)},
                {"cause", node.trouble->cause},
                {"outage", node.trouble->outage},
                {"summary", node.trouble->summary},
                {"next", node.trouble->next}},
               since);
}

void reportLastSeen(metrics::Report& report, const NodeSample& node) {
  if (!node.lastSeen) return;
  report.gauge({"postern_node_last_seen_timestamp_seconds", "When a server last heard the node."},
               {{"node", node.name}}, node.lastSeen->time_since_epoch().count());
}

void reportReconnections(metrics::Report& report, const NodeSample& node) {
  report.counter({"postern_node_reconnections_total", "The node's tunnels after its first."},
                 {{"node", node.name}}, node.reconnections);
}

void reportRoundTrip(metrics::Report& report, const NodeSample& node) {
  if (node.roundTrip == 0s) return;
  report.gauge({"postern_node_round_trip_seconds", "From the node's server to it, and back."},
               {{"node", node.name}}, toSeconds(node.roundTrip));
}

void reportExpiry(metrics::Report& report, const NodeSample& node) {
  if (!node.expires) return;
  report.gauge({"postern_node_certificate_expiry_timestamp_seconds",
                "When the first of the node's certificates ends."},
               {{"node", node.name}}, node.expires->time_since_epoch().count());
}

void reportCacheAge(metrics::Report& report, const NodeSample& node) {
  if (!node.cacheAge) return;
  report.gauge({"postern_node_api_cache_age_seconds", "Since the cache last had a server."},
               {{"node", node.name}, {"mode", node.hasCacheOnDisk ? "disk" : "memory"}},
               *node.cacheAge / 1s);
}

void reportBytes(metrics::Report& report, const NodeSample& node) {
  if (!node.bytes) return;
  const auto add = [&](std::string_view purpose, uint64_t count) {
    report.counter({"postern_node_bytes_total", "Bytes of the node's tunnel, both ways."},
                   {{"node", node.name}, {"purpose", purpose}}, count);
  };
  add("streams", node.bytes->streams);
  add("podNetwork", node.bytes->podNetwork);
  add("api", node.bytes->api);
  add("overhead", node.bytes->overhead);
}

void reportMonth(metrics::Report& report, const NodeSample& node) {
  if (!node.bytes || !node.bytes->month) return;
  report.gauge({"postern_node_month_bytes", "What 30 days come to, at the tunnel's rate."},
               {{"node", node.name}}, *node.bytes->month);
}

// Each adds to one metric.
constexpr std::array kNodeMetrics{reportConnected,     reportDiagnosis, reportLastSeen,
                                  reportReconnections, reportRoundTrip, reportExpiry,
                                  reportCacheAge,      reportBytes,     reportMonth};

}  // namespace

Task<std::string> NodeMetricsWriter::next() {
  if (!samples_)
    samples_ = std::make_shared<const std::deque<NodeSample>>(co_await sampleAllNodes(context_));
  metrics::Report report;
  const size_t end = std::min(written_ + kSamplesInTurn, samples_->size());
  for (; written_ < end; ++written_) kNodeMetrics.at(metric_)(report, (*samples_)[written_]);

  std::string text = report.text();
  if (!text.empty() && std::exchange(hasHeading_, true)) {
    while (text.starts_with('#')) text.erase(0, text.find('\n') + 1);
  }
  if (written_ == samples_->size()) {
    ++metric_;
    written_ = 0;
    hasHeading_ = false;
  }
  co_return text;
}

bool NodeMetricsWriter::isDone() const { return metric_ == kNodeMetrics.size(); }

}  // namespace postern::admin
