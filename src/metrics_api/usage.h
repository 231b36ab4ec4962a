#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "metrics_api/reading.h"

// From counters to rates. Does no I/O.
namespace postern::metrics_api {

// The CPU used between two samples, and the memory at the second.
struct Figure {
  NodeTime time;
  std::chrono::milliseconds window{};
  uint64_t nanocores = 0;
  uint64_t memoryBytes = 0;
};

// A pod's figures by container, or a node's one figure with no name. Empty if there are none.
using Figures = std::map<std::string, Figure>;

// The counters of a node, or of one container.
class Meter {
 public:
  // A shorter one would be mostly noise.
  static constexpr Duration kShortestWindow = 1s;
  // A longer one says little of the present, or the node's clock has been set.
  static constexpr Duration kLongestWindow = 90s;
  // A kubelet measures at least every 30 s, and goes on serving its last sample if it cannot.
  static constexpr Duration kLongestUnchanged = 60s;

  void add(const Sample& sample, Clock::time_point now);
  [[nodiscard]] std::optional<Figure> figureAt(Clock::time_point now) const;

 private:
  Sample last_;
  Clock::time_point lastCame_;
  std::optional<Figure> figure_;
};

// All that one kubelet measures.
class NodeUsage {
 public:
  // What the reading lacks is forgotten.
  void add(const Reading& reading, Clock::time_point now);

  // A pod has none unless all its containers have one: a part would pass for the whole.
  [[nodiscard]] Figures figuresOf(const Subject& subject, Clock::time_point now) const;
  // Whether the node, and all that it has reported, have figures.
  [[nodiscard]] bool isComplete(Clock::time_point now) const;

 private:
  using Meters = std::map<std::string, Meter>;

  Meter node_;
  std::map<std::string, Meters> pods_;
};

}  // namespace postern::metrics_api
