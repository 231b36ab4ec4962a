#pragma once

#include <algorithm>

#include "base/time.h"

namespace postern {

// Allows a burst, and then a steady rate.
class RateLimit {
 public:
  RateLimit(Duration::rep burst, Duration::rep perSecond)
      : each_(Duration(1s) / perSecond), credit_(burst * each_) {}

  [[nodiscard]] bool allows(Clock::time_point now) {
    const Clock::time_point paidUntil = std::max(paidUntil_, now) + each_;
    if (paidUntil > now + credit_) return false;
    paidUntil_ = paidUntil;
    return true;
  }

 private:
  Duration each_;
  Duration credit_;
  Clock::time_point paidUntil_;
};

}  // namespace postern
