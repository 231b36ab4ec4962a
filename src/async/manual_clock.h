#pragma once

#include "async/task.h"
#include "base/time.h"

namespace postern {

// For tests of rules about time. While it lives, time stands still but for these calls. It wakes
// the timers of the loop that advances it, and only those that were set in its life.
class ManualClock {
 public:
  // Stops at each timer on the way, and lets the loop do all that follows from it. Work on other
  // threads is not waited for.
  Task<> advance(Duration duration);
  // As an administrator or NTP does. Timers do not notice.
  void shiftDate(Duration duration) { time_.system = time_.system.load() + duration; }

 private:
  void moveTo(Clock::time_point time);

  TimeSource time_;
};

}  // namespace postern
