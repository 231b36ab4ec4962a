#pragma once

#include <optional>
#include <string>

#include "base/rate_limit.h"
#include "podnet/packet.h"

namespace postern::podnet {

// Answers packets that cannot be delivered with ICMP's "host unreachable". That fails a connect()
// at once, and leaves an open TCP connection to try again.
class UnreachableReplies {
 public:
  // A datagram from the packet's destination. Nothing if the packet is itself an error, or if too
  // many have been answered lately.
  std::optional<std::string> to(const Packet& packet);

 private:
  RateLimit limit_{100, 100};
};

}  // namespace postern::podnet
