#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "async/task.h"
#include "base/error.h"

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

}  // namespace postern::admin
