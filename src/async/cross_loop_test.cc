#include "async/cross_loop.h"

#include <atomic>
#include <functional>
#include <latch>
#include <optional>
#include <utility>

#include "async/helper_pool.h"
#include "async/single_writer.h"
#include "async/testing.h"
#include "async/worker_threads.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

class TwoLoops : public LoopTest {
 protected:
  void TearDown() override { await(threads_.stop()); }

  Loop& other() { return threads_.loop(0); }

  WorkerThreads threads_{1};
};

TEST_F(TwoLoops, WorkRunsOnTheOtherLoop) {
  EXPECT_EQ(await(callOn(other(), [] { return &Loop::current(); })), &other());
}

TEST_F(TwoLoops, CancellingTheCallerCancelsTheWork) {
  std::atomic<bool> started = false;
  std::atomic<bool> unwound = false;
  auto work = [&]() -> Task<int> {
    const ScopeExit note([&] { unwound = true; });
    started = true;
    co_await forever();
    co_return 0;
  };
  std::optional<int> answer;
  TaskSet calling;
  calling.spawn(storeIn(answer, runOn(other(), work)));
  awaitCondition([&] { return started.load(); });
  calling.cancelAll();
  awaitCondition([&] { return unwound.load(); });
  EXPECT_FALSE(answer);
}

TEST_F(TwoLoops, StoppingOutlastsAnyChainOfJobsAndStartsNothingMore) {
  Loop& here = Loop::current();
  std::atomic<int> hopsLeft = 100;
  std::function<void()> hop = [&] {
    if (--hopsLeft > 0) (here.isCurrent() ? other() : here).post(hop);
  };
  threads_.spawn(0, [&hop] {
    return [](std::function<void()>& whenCancelled) -> Task<> {
      const ScopeExit begin([&] { whenCancelled(); });
      co_await forever();
    }(hop);
  });
  await(threads_.stop());
  EXPECT_EQ(hopsLeft.load(), 0);

  bool wasMade = false;
  threads_.spawn(0, [&] {
    wasMade = true;
    return forever();
  });
  await(threads_.stop());
  EXPECT_FALSE(wasMade);
}

TEST_F(TwoLoops, AReaderSeesOnlyWholeChangesAndHasItsOwnMadeByTheWriter) {
  constexpr int kChanges = 1000;
  SingleWriter<std::pair<int, int>> twins;
  auto watch = [&] {
    for (int i = 0; i < kChanges; ++i) {
      twins.change([](std::pair<int, int>& both) { both = {both.first + 1, both.second + 1}; });
    }
    for (;;) {
      const std::pair<int, int> seen = *twins.read();
      if (seen.first != seen.second || seen.first == kChanges) return seen.first == seen.second;
    }
  };
  EXPECT_TRUE(await(callOn(other(), watch)));
  EXPECT_EQ(twins->second, kChanges);
}

TEST_F(TwoLoops, FullHelperPoolRefusesAtOnce) {
  std::latch running(1);
  std::latch release(1);
  HelperPool pool("hashes", 1, 1);
  std::optional<Result<>> first;
  std::optional<Result<>> second;
  const auto nothing = [] { return Result<>(); };
  TaskSet waiting;
  waiting.spawn(storeIn(first, pool.run([&] {
    running.count_down();
    release.wait();
    return Result<>();
  })));
  running.wait();
  waiting.spawn(storeIn(second, pool.run(nothing)));

  EXPECT_THAT(await(pool.run(nothing)), Fails(Fault::Busy, "1 hashes are already waiting"));
  release.count_down();
  await(waiting.untilEmpty());
  EXPECT_THAT(second.value(), Succeeds());
}

TEST_F(TwoLoops, CancelledWorkTakesNoPlaceInAHelperPool) {
  std::latch running(1);
  std::latch release(1);
  HelperPool pool("hashes", 1, 1);
  std::optional<Result<>> first;
  std::optional<Result<>> last;
  const auto nothing = [] { return Result<>(); };
  TaskSet waiting;
  waiting.spawn(storeIn(first, pool.run([&] {
    running.count_down();
    release.wait();
    return Result<>();
  })));
  running.wait();
  TaskSet().spawn(storeIn(last, pool.run(nothing)));
  waiting.spawn(storeIn(last, pool.run(nothing)));
  release.count_down();
  await(waiting.untilEmpty());
  EXPECT_THAT(last.value(), Succeeds());
}

}  // namespace
}  // namespace postern
