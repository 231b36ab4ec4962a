#include "metrics_api/usage.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace postern::metrics_api {
namespace {

constexpr double kMostCores = 100'000;

// Whether the second goes on from the first, and has not started again from zero.
bool continues(const Sample& first, const Sample& second) {
  return first.isWhole() && second.isWhole() && second.startSeconds == first.startSeconds &&
         second.cpuSeconds >= first.cpuSeconds && second.time >= first.time;
}

}  // namespace

void Meter::add(const Sample& sample, Clock::time_point now) {
  // In milliseconds, since a node's centuries would not fit a Duration.
  using std::chrono::duration_cast;
  using std::chrono::milliseconds;
  const milliseconds window = sample.time - last_.time;
  const bool isRate =
      continues(last_, sample) && window <= duration_cast<milliseconds>(kLongestWindow);
  if (isRate && window < kShortestWindow) return;
  const double cores = isRate ? (sample.cpuSeconds - last_.cpuSeconds) / toSeconds(window) : 0;
  figure_.reset();
  if (isRate && cores <= kMostCores) {
    figure_ = Figure{sample.time, window, static_cast<uint64_t>(std::llround(cores * 1e9)),
                     static_cast<uint64_t>(sample.memoryBytes)};
  }
  last_ = sample;
  lastCame_ = now;
}

std::optional<Figure> Meter::figureAt(Clock::time_point now) const {
  return now - lastCame_ <= kLongestUnchanged ? figure_ : std::nullopt;
}

void NodeUsage::add(const Reading& reading, Clock::time_point now) {
  node_.add(reading.node, now);
  auto before = std::exchange(pods_, {});
  for (const auto& [uid, samples] : reading.pods) {
    Meters& meters = pods_[uid] = std::move(before[uid]);
    std::erase_if(meters, [&](const auto& meter) { return !samples.contains(meter.first); });
    for (const auto& [container, sample] : samples) meters[container].add(sample, now);
  }
}

Figures NodeUsage::figuresOf(const Subject& subject, Clock::time_point now) const {
  if (!subject.isPod()) {
    const auto figure = node_.figureAt(now);
    return figure ? Figures{{"", *figure}} : Figures();
  }
  const auto pod = pods_.find(subject.uid);
  if (pod == pods_.end()) return {};
  Figures figures;
  for (const auto& [container, meter] : pod->second) {
    const auto figure = meter.figureAt(now);
    if (!figure) return {};
    figures[container] = *figure;
  }
  return figures;
}

bool NodeUsage::isComplete(Clock::time_point now) const {
  const auto hasFigure = [now](const auto& meter) {
    return meter.second.figureAt(now).has_value();
  };
  return node_.figureAt(now) && std::ranges::all_of(pods_, [&](const auto& pod) {
           return std::ranges::all_of(pod.second, hasFigure);
         });
}

}  // namespace postern::metrics_api
