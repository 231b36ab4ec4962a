#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "base/time.h"
#include "metrics_api/inventory.h"
#include "net/stream.h"

namespace postern::metrics_api {

// Room for about 3,000 pods.
constexpr size_t kLargestReading = size_t{4} << 20;

using NodeTime = std::chrono::sys_time<std::chrono::milliseconds>;  // By the node's own clock.

// A node's or a container's counters at one moment. What was not reported, or is absurd, is zero.
struct Sample {
  [[nodiscard]] bool isWhole() const { return cpuSeconds > 0 && memoryBytes > 0; }

  NodeTime time;
  double cpuSeconds = 0;
  double memoryBytes = 0;
  double startSeconds = 0;  // A node has none.
};

// What one scrape of /metrics/resource says.
struct Reading {
  // Keeps only containers that the inventory has on that node, so a node can speak for no other,
  // and cannot make a reading grow. The inventory must outlive the task.
  static Task<Result<Reading>> read(Source& text, std::string node, const Inventory& inventory);

  Sample node;
  // By the pod's UID, since its name may pass to another pod, and then by the container's name.
  std::map<std::string, std::map<std::string, Sample>> pods;
};

}  // namespace postern::metrics_api
