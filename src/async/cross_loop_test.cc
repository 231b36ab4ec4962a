#include "async/cross_loop.h"

#include <atomic>
#include <latch>

#include "async/helper_pool.h"
#include "async/testing.h"
#include "async/worker_threads.h"
#include "base/scope_exit.h"

namespace postern {
namespace {

class TwoLoops : public LoopTest {
 protected:
  void TearDown() override { await(threads_.stop()); }

  Loop& other() { return threads_.loop(1); }

  WorkerThreads threads_{2};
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
