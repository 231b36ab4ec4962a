#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "async/task.h"
#include "base/address.h"
#include "base/json.h"
#include "base/time.h"

// nodes/approval/probe/ is `postern probe`, the program in the temporary pods with which an
// approval tests a node's network and its NetworkPolicies. One pod echoes and another dials. They
// only report what happened, and the approval judges it.

namespace postern::probe {

// Never a name: a pod whose policy blocks DNS would take every target for closed.
struct Target {
  Ip ip;
  uint16_t port = 0;

  static Result<Target> parse(const std::string& text);
  [[nodiscard]] std::string text() const { return HostPort{ip.text(), port}.text(); }
};

struct Plan {
  // What it prints is read from a pod's log, in one piece.
  static constexpr size_t kMostTargets = 4096;

  std::optional<Target> gate;   // Nothing else is dialled until this has stopped connecting.
  std::vector<Target> open;     // Retried, since a new Service takes a while to work.
  std::vector<Target> control;  // Dialled as the closed ones are, to show that they are up.
  std::vector<Target> closed;
  Duration wait{};  // For the gate, and again for the open targets.
};

using Report = std::function<Result<>(const json::Object& finding)>;

// Reports what connected, and judges nothing. It fails only if `report` does.
Task<Result<>> dial(Plan plan, Report report);

}  // namespace postern::probe
