#include "async/manual_clock.h"

#include "async/loop.h"

namespace postern {

Task<> ManualClock::advance(Duration duration) {
  Loop& loop = Loop::current();
  auto& timers = loop.manualTimers_;
  const Clock::time_point end = Clock::now() + duration;
  co_await loop.idle();
  while (!timers.empty() && timers.begin()->first <= end) {
    const auto next = timers.extract(timers.begin());
    moveTo(next.key());
    next.mapped()->elapsed.notify();
    co_await loop.idle();
  }
  moveTo(end);
}

void ManualClock::moveTo(Clock::time_point time) { shiftDate(time - time_.steady.exchange(time)); }

}  // namespace postern
