// What a kubelet answers when the metrics API scrapes it.

#include <memory>

#include "metrics_api/usage.h"
#include "net/gzip.h"
#include "scripted_peer.h"
#include "target.h"

namespace postern::fuzz {
namespace {

using metrics_api::Reading;
using metrics_api::Subject;

Task<> readAndMeasure(std::unique_ptr<Source> text, bool& isAccepted) {
  const auto pod = std::make_shared<const Subject>(
      Subject{.name = {"n", "p"}, .uid = "u", .node = "shop", .containers = {"c"}});
  const metrics_api::Inventory inventory{.pods = {{"n/p", pod}}};
  Result<Reading> reading = co_await Reading::read(*text, "shop", inventory);
  isAccepted = accepted(reading);
  if (!reading) co_return;
  require(reading->pods.size() == reading->pods.count("u"));
  // After an ordinary sample, any other gives a figure that can be true, or none.
  const metrics_api::Sample ordinary{.cpuSeconds = 1, .memoryBytes = 1};
  metrics_api::NodeUsage usage;
  usage.add({ordinary, {{"u", {{"c", ordinary}}}}}, {});
  usage.add(*reading, {});
  for (const Subject& subject : {*pod, Subject{.name = {"", "shop"}}}) {
    for (const auto& [container, figure] : usage.figuresOf(subject, {}))
      require(figure.window >= 1s && figure.nanocores <= 100'000'000'000'000);
  }
}

bool checkResourceMetrics(std::string_view input) {
  const std::vector<std::string_view> pieces = piecesOf(input);
  std::unique_ptr<Source> text = std::make_unique<ScriptedPeer>(pieces);
  if (input.starts_with('\x1f')) text = gunzipped(std::move(text));
  bool isAccepted = false;
  runFor(pieces.size(), readAndMeasure(std::move(text), isAccepted));
  return isAccepted;
}

const Target kResourceMetrics(
    "resource-metrics", checkResourceMetrics,
    {"# TYPE a counter\nnode_cpu_usage_seconds_total 2.5 2000\n"
     "node_memory_working_set_bytes 1e+06 2000\n",
     "container_cpu_usage_seconds_total{container=\"c\",namespace=\"n\",pod=\"p\"} 3 5000\n"
     "container_memory_working_set_bytes{container=\"c\",namespace=\"n\",pod=\"p\"} 7\n",
     "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x53\x56"
     "\x48\xe4\x02\x00\xd4\x2a\xbd\x37\x04\x00\x00\x00"s});

}  // namespace
}  // namespace postern::fuzz
