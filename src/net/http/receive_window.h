#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/time.h"

namespace postern::http {

// How much one stream's sender may have under way, which is also the most that a stalled reader
// can pin in memory. It starts small, and grows only while the reader keeps up and the window is
// what holds the sender back. Does no I/O.
class ReceiveWindow {
 public:
  // On a short link a window waits for the scheduler, and not for distance. That justifies a few
  // batches; more would only stand before the other streams.
  static constexpr Duration kSchedulingDelay = 500us;
  static constexpr uint32_t kEnoughForScheduling = 512 * 1024;
  static constexpr Duration kDistant = 10ms;

  ReceiveWindow(uint32_t size, uint32_t largest) : size_(size), largest_(largest) {}

  // Notes that the reader took `count` bytes and left `backlog`. Returns the credit to grant now,
  // batched so that small reads cost no frames. Growth is taken out of `budget`, which the
  // connection's streams share.
  [[nodiscard]] uint32_t consume(uint32_t count, size_t backlog, Clock::time_point now,
                                 Duration roundTrip, uint32_t& budget) {
    if (lapBytes_ == 0) lapStart_ = now;
    lapBytes_ += count;
    owed_ += count;
    // The first window's worth may have been waiting already, so a lap is two of them.
    if (lapBytes_ >= uint64_t{2} * size_) {
      const Duration wait =
          size_ < kEnoughForScheduling ? std::max(roundTrip, kSchedulingDelay) : roundTrip;
      // Over a distance, each lost packet holds all that is behind it for another round trip.
      const bool windowBound = now - lapStart_ < (roundTrip >= kDistant ? 12 : 4) * wait;
      if (windowBound && backlog <= size_ / 2) grow(roundTrip, budget);
      lapBytes_ = 0;
    }
    return owed_ >= size_ / 4 ? std::exchange(owed_, 0) : 0;
  }

  [[nodiscard]] uint32_t size() const { return size_; }
  // What goes back to the budget when the stream ends.
  [[nodiscard]] uint32_t grown() const { return grown_; }

 private:
  void grow(Duration roundTrip, uint32_t& budget) {
    // Over a distance every lap is dear, so fewer are taken.
    const uint32_t wanted = roundTrip >= kDistant ? 3 * size_ : size_;
    const uint32_t extra = std::min({wanted, largest_ - size_, budget});
    budget -= extra;
    size_ += extra;
    grown_ += extra;
    owed_ += extra;
  }

  uint32_t size_;
  uint32_t largest_;
  uint32_t grown_ = 0;
  uint32_t owed_ = 0;
  uint64_t lapBytes_ = 0;
  Clock::time_point lapStart_;
};

}  // namespace postern::http
