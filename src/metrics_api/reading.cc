#include "metrics_api/reading.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "base/text.h"
#include "kube/kubelet_metrics.h"
#include "net/lines.h"

namespace postern::metrics_api {
namespace {

constexpr size_t kLongestLine = 16'384;
// Past any real counter, and small enough for a pod's sums to fit 64 bits.
constexpr double kLargestValue = 1e14;
// In milliseconds. RFC 3339 ends with the year 9999.
constexpr int64_t kLatestTime = 253'402'300'799'000;

struct Series {
  std::string_view name;
  double Sample::* field;
};
constexpr std::array kSeries{Series{"node_cpu_usage_seconds_total", &Sample::cpuSeconds},
                             Series{"node_memory_working_set_bytes", &Sample::memoryBytes},
                             Series{"container_cpu_usage_seconds_total", &Sample::cpuSeconds},
                             Series{"container_memory_working_set_bytes", &Sample::memoryBytes},
                             Series{"container_start_time_seconds", &Sample::startSeconds}};

// Null if it is none of this node's.
Sample* sampleFor(const kube::MetricSample& line, const std::string& node,
                  const Inventory& inventory, Reading& reading) {
  if (line.name.starts_with("node_")) return &reading.node;
  const auto found = inventory.pods.find(line.label("namespace") + "/" + line.label("pod"));
  if (found == inventory.pods.end()) return nullptr;
  const Subject& pod = *found->second;
  const std::string container = line.label("container");
  if (pod.node != node || std::ranges::count(pod.containers, container) == 0) return nullptr;
  return &reading.pods[pod.uid][container];
}

// `text` is the value, and maybe a time.
void setField(Sample& sample, double Sample::* field, std::string_view text, NodeTime now) {
  const auto [number, time] = cut(text, " ").value_or(std::pair(text, std::string_view()));
  const double value = parseNumber<double>(number).value_or(0);
  const int64_t milliseconds =
      time.empty() ? now.time_since_epoch().count() : parseNumber<int64_t>(time).value_or(0);
  const bool isSane =
      value >= 0 && value <= kLargestValue && milliseconds > 0 && milliseconds <= kLatestTime;
  sample.*field = isSane ? value : 0;
  if (isSane && field == &Sample::cpuSeconds)
    sample.time = NodeTime(std::chrono::milliseconds(milliseconds));
}

}  // namespace

Task<Result<Reading>> Reading::read(Source& text, std::string node, const Inventory& inventory) {
  Reading reading;
  const auto now = std::chrono::floor<std::chrono::milliseconds>(systemNow());
  size_t size = 0;
  const auto take = [&](std::string_view line) -> Result<> {
    size += line.size() + 1;
    if (size > kLargestReading)
      return fail(Fault::TooLarge, "the metrics are larger than {} bytes", kLargestReading);
    const std::string_view name = line.substr(0, line.find_first_of("{ "));
    const auto* series = std::ranges::find(kSeries, name, &Series::name);
    if (series == kSeries.end()) return {};
    const auto parsed = kube::MetricSample::parse(line);
    if (!parsed) return fail(Fault::Invalid, "a line of {} is malformed", series->name);
    if (Sample* sample = sampleFor(*parsed, node, inventory, reading))
      setField(*sample, series->field, trim(parsed->rest), now);
    return {};
  };
  CO_TRY(co_await forEachLine(text, kLongestLine, take));
  co_return reading;
}

}  // namespace postern::metrics_api
