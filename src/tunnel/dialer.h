#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/address.h"
#include "base/time.h"
#include "io/stream.h"

namespace postern::tunnel {

using DialResult = Result<std::unique_ptr<Stream>>;

// One node's tunnel, whatever its protocol. It belongs to the loop that holds its connection.
class Dialer {
 public:
  struct Health {
    std::string_view protocol;
    size_t streams = 0;
    Duration roundTrip{};
  };

  virtual ~Dialer() = default;

  // Ends once the far end has connected. The task, once started, and the stream may outlive the
  // dialer.
  virtual Task<DialResult> dial(HostPort target) = 0;
  [[nodiscard]] virtual Health health() const = 0;
  // Ends the tunnel, and tells the agent why.
  virtual void hangUp(std::string reason) = 0;
};

}  // namespace postern::tunnel
