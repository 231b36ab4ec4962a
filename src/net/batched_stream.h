#pragma once

#include <memory>

#include "async/loop.h"
#include "base/time.h"
#include "net/stream.h"

namespace postern {

// Ends a batched stream's pause, for a message that somebody is waiting for. Copies are one, and
// may outlive the stream.
class Flush {
 public:
  // What is written in this turn leaves at once, with all before it.
  void now() const { asked_->notify(); }
  // Likewise once this body has been read to its end, or now if there is none.
  void after(std::unique_ptr<Source>& body) const;

  [[nodiscard]] Waiter untilAsked() const { return asked_->wait(); }

 private:
  std::shared_ptr<Signal> asked_ = std::make_shared<Signal>();
};

struct Batching {
  Duration pause{};  // How long a small write waits for others.
  // If not zero, that direction is compressed, and remembers two to this power of bytes.
  int sentHistory = 0;
  int receivedHistory = 0;
  Flush flush;
};

// For a link on which every packet costs money. `stream` must outlive the result.
std::unique_ptr<Stream> batched(Stream& stream, const Batching& batching);

}  // namespace postern
