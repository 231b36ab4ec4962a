#include "async/concurrency.h"

#include "async/testing.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

using Tasks = LoopTest;

Task<int> one() { co_return 1; }

Task<int> neverAnswer(bool& unwound) {
  const ScopeExit note([&] { unwound = true; });
  co_await forever();
  co_return 0;
}

Task<> throwLater() {
  co_await Loop::current().nextTurn();
  throw std::runtime_error("thrown");
}

TEST_F(Tasks, AnEssentialTaskTakesTheProcessWithItUnlessItIsCancelled) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto runEssential = [this](Task<> task) {
    TaskSet tasks;
    tasks.spawnEssential("counts", std::move(task));
    await(tasks.untilEmpty());
  };
  TaskSet().spawnEssential("waits", forever());
  EXPECT_EXIT(runEssential(sleepFor(0s)), testing::ExitedWithCode(1), "that counts has ended");
  EXPECT_EXIT(runEssential(throwLater()), testing::ExitedWithCode(1), "has failed: thrown");
}

TEST_F(Tasks, ASleepIsNeverShort) {
  for (Duration wanted = 100us; wanted < 6ms; wanted += 100us) {
    const auto began = Clock::now();
    await(sleepFor(wanted));
    ASSERT_GE(Clock::now() - began, wanted);
  }
}

TEST_F(Tasks, ARationedCrowdGoesInOrderAndLeavesTurnsToOthers) {
  std::vector<int> served;
  const auto join = [&](int number) -> Task<> {
    co_await Loop::current().rationed();
    served.push_back(number);
  };
  const auto countTurns = [&]() -> Task<int> {
    int turns = 0;
    for (; served.size() < 800; ++turns) co_await Loop::current().nextTurn();
    co_return turns;
  };
  TaskSet crowd;
  for (int i = 0; i < 800; ++i) crowd.spawn(join(i));
  EXPECT_GE(await(countTurns()), 99);
  EXPECT_TRUE(std::ranges::is_sorted(served));
}

TEST_F(Tasks, ALoopIsBehindUntilWhatACrowdHasPostponedIsDone) {
  Loop& loop = Loop::current();
  Signal start;
  size_t served = 0;
  const auto ask = [&]() -> Task<> {
    co_await start.wait();
    if (loop.isBehind()) co_await loop.postponed(0);
    ++served;
  };
  const auto servedAfter = [&](int turns) -> Task<size_t> {
    start.notify();
    while (turns-- > 0) co_await loop.nextTurn();
    co_return served;
  };
  TaskSet crowd;
  for (int i = 0; i < 10'000; ++i) crowd.spawn(ask());
  EXPECT_LT(await(servedAfter(20)), 2000);
  EXPECT_TRUE(loop.isBehind());
  const auto passing = [&]() -> Task<> { co_await loop.postponed(1); };
  await(passing());
  EXPECT_LT(served, 2000);
  await(crowd.untilEmpty());
  EXPECT_EQ(await(servedAfter(2)), 10'000);
  EXPECT_FALSE(loop.isBehind());
}

TEST_F(Tasks, NotifyingInTurnsWakesEachOnceEvenIfItIsCancelled) {
  Signal changed;
  size_t woken = 0;
  const auto watch = [&]() -> Task<> {
    for (;; ++woken) co_await changed.wait();
  };
  TaskSet crowd;
  for (int i = 0; i < 100; ++i) crowd.spawn(watch());
  await(changed.notifyInTurns());
  await(sleepFor(1ms));
  EXPECT_EQ(woken, 100);
  changed.notifyInTurns().start();
  await(sleepFor(1ms));
  EXPECT_EQ(woken, 200);
}

TEST_F(Tasks, WorkThatOneDeferredTaskWakesRunsBeforeTheNext) {
  std::string order;
  Signal woken;
  const auto wakeLater = [](Signal& signal) -> Task<> {
    co_await Loop::current().afterOthers();
    signal.notify();
  };
  const auto note = [](Signal* signal, std::string& notes, char mark) -> Task<> {
    co_await (signal != nullptr ? signal->wait() : Loop::current().afterOthers());
    notes += mark;
  };
  TaskSet tasks;
  tasks.spawn(wakeLater(woken));
  tasks.spawn(note(nullptr, order, 'b'));
  tasks.spawn(note(&woken, order, 'a'));
  await(tasks.untilEmpty());
  EXPECT_EQ(order, "ab");
}

TEST_F(Tasks, StackStaysFlatOverAMillionAwaitsThatEndAtOnce) {
  const auto count = []() -> Task<int> {
    int sum = 0;
    for (int i = 0; i < 1'000'000; ++i) sum += co_await one();
    co_return sum;
  };
  EXPECT_EQ(await(count()), 1'000'000);
}

TEST_F(Tasks, RaceCancelsTheLoser) {
  bool unwound = false;
  EXPECT_EQ(await(race(neverAnswer(unwound), then<int>(sleepFor(1ms), 7))), 7);
  EXPECT_TRUE(unwound);
}

TEST_F(Tasks, TimeoutNamesTheStage) {
  EXPECT_THAT(await(withTimeout(1ms, "the handshake", then<Result<>>(forever(), {}))),
              Fails(Fault::Timeout, "the handshake timed out after 1ms"));
}

TEST_F(Tasks, ExceptionReachesTheAwaiter) { EXPECT_THROW(await(throwLater()), std::runtime_error); }

TEST_F(Tasks, SetOutlivesATaskThatThrows) {
  TaskSet set;
  std::optional<int> answer;
  set.spawn(throwLater());
  set.spawn(storeIn(answer, then<int>(sleepFor(5ms), 3)));
  await(set.untilEmpty());
  EXPECT_EQ(answer, 3);
}

TEST_F(Tasks, TaskThatIsCancelledAfterItWasWokenNeverRuns) {
  Signal signal;
  bool ran = false;
  const auto waiter = [&]() -> Task<> {
    co_await signal.wait();
    ran = true;
  };
  TaskSet set;
  set.spawn(waiter());
  signal.notify();
  set.cancelAll();
  await(sleepFor(0s));
  EXPECT_FALSE(ran);
}

}  // namespace
}  // namespace postern
