#pragma once

#include <algorithm>
#include <atomic>

#include "base/time.h"

namespace postern {

// Allows a burst, and then a steady rate. Any thread may ask.
class RateLimit {
 public:
  RateLimit(Duration::rep burst, Duration::rep perSecond)
      : each_(Duration(1s) / perSecond), credit_(burst * each_) {}

  [[nodiscard]] bool allows(Clock::time_point now) {
    for (Clock::time_point before = paidUntil_;;) {
      const Clock::time_point after = std::max(before, now) + each_;
      if (after > now + credit_) return false;
      if (paidUntil_.compare_exchange_weak(before, after)) return true;
    }
  }

 private:
  Duration each_;
  Duration credit_;
  std::atomic<Clock::time_point> paidUntil_{Clock::time_point()};
};

}  // namespace postern
