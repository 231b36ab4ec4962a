#pragma once

#include "async/concurrency.h"
#include "net/stream.h"

namespace postern {

// Saves wake-ups on a link whose peer sends fast, but in small writes. While it does, a read waits
// for a batch; the last bytes of a burst then come a few milliseconds late.
class ReadBatcher {
 public:
  explicit ReadBatcher(Stream& link) : link_(link) {}

  void noteRead(size_t size);

 private:
  Task<> batchWhileFast();

  Stream& link_;
  size_t read_ = 0;
  Clock::time_point countedSince_;
  TaskSet batching_;
};

}  // namespace postern
