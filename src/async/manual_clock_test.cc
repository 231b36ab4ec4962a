#include "async/manual_clock.h"

#include <vector>

#include "async/testing.h"

namespace postern {
namespace {

class ManualClocks : public LoopTest {
 protected:
  Task<> noteEvery(Duration period) {
    for (;;) {
      co_await sleepFor(period);
      noted_.push_back(Clock::now() - start_);
    }
  }

  ManualClock clock_;
  const Clock::time_point start_ = Clock::now();
  std::vector<Duration> noted_;
  TaskSet tasks_;
};

TEST_F(ManualClocks, TimersEndInOrderAndEachSeesItsOwnTime) {
  tasks_.spawn(noteEvery(2h));
  tasks_.spawn(noteEvery(3h));
  await(clock_.advance(5h));
  EXPECT_THAT(noted_, testing::ElementsAre(2h, 3h, 4h));
  EXPECT_EQ(Clock::now() - start_, 5h);
}

TEST_F(ManualClocks, ACancelledTimerIsForgotten) {
  tasks_.spawn(noteEvery(1s));
  tasks_.cancelAll();
  await(clock_.advance(1min));
  EXPECT_THAT(noted_, testing::IsEmpty());
}

TEST_F(ManualClocks, TheDateFollowsAndCanBeSetApart) {
  const WallTime before = wallNow();
  tasks_.spawn(noteEvery(2h));
  await(clock_.advance(1h));
  clock_.shiftDate(24h);
  await(clock_.advance(0s));
  EXPECT_EQ(wallNow() - before, 25h);
  EXPECT_THAT(noted_, testing::IsEmpty());
}

}  // namespace
}  // namespace postern
