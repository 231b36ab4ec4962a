#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "async/task.h"
#include "base/error.h"
#include "routing/directory.h"

namespace postern::admin {

struct Traffic {
  uint64_t sent = 0;
  uint64_t received = 0;
};

// By the far end's IP:PORT. Nothing, where several connections have the same far end.
using TrafficByPeer = std::map<std::string, std::optional<Traffic>>;

// The bytes that each of this machine's TCP connections has carried. The kernel counts them
// anyway, so a tunnel needs no counters and its data path does no extra work.
Task<Result<TrafficByPeer>> measureTraffic();

// One such reading, with the sum for the tunnels that this server holds.
struct TunnelTraffic {
  // On the control loop. `before` is the last reading, or null.
  static Task<Result<std::shared_ptr<const TunnelTraffic>>> measure(
      const routing::Directory& directory, std::shared_ptr<const TunnelTraffic> before);
  [[nodiscard]] std::optional<Traffic> of(const std::string& peer) const;

  TrafficByPeer byPeer;
  Clock::time_point measured;
  size_t tunnels = 0;
  // Since the first reading. A tunnel counts from the first that has it, and keeps what it added.
  Traffic total;
};

}  // namespace postern::admin
