#pragma once

#include <memory>

#include "base/time.h"
#include "net/stream.h"

namespace postern {

struct Batching {
  Duration pause{};  // How long a small write waits for others.
  // If not zero, that direction is compressed, and remembers two to this power of bytes.
  int sentHistory = 0;
  int receivedHistory = 0;
};

// For a link on which every packet costs money. `stream` must outlive the result.
std::unique_ptr<Stream> batched(Stream& stream, const Batching& batching);

}  // namespace postern
