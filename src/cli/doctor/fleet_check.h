#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/doctor/node_check.h"

namespace postern::doctor {

// A report for each node. One whose trouble the server knows already has no steps.
struct FleetReport {
  // Those that are down or unwell, or whose path is broken.
  [[nodiscard]] size_t countUnwell() const;
  [[nodiscard]] json::Object toJson() const;
  // The nodes that need attention, by cause, and a count of all.
  [[nodiscard]] std::string toText() const;

  std::vector<Report> nodes;
};

using FleetProgress = std::function<void(size_t checked, size_t all)>;

// Fails only if the server cannot be asked.
Task<Result<FleetReport>> examineFleet(AdminAccess adminAccess, std::optional<uint16_t> port,
                                       FleetProgress progress);

}  // namespace postern::doctor
