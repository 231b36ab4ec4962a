#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/time.h"

namespace postern::routing {

// How a node's agent stands with this server. It is detached while it has no tunnel that answers,
// on any server, and this server keeps streams for it.
struct Presence {
  enum class State : uint8_t { Connected, Detached, Disconnected };

  State state = State::Connected;
  // The rest is for a node that is not connected.
  std::string reason;
  Duration away{};  // Zero if it is not known.
  size_t keptStreams = 0;
};

}  // namespace postern::routing
