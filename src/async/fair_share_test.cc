#include "async/fair_share.h"

#include <atomic>
#include <deque>
#include <optional>

#include "async/connection_share.h"
#include "async/cross_loop.h"
#include "async/testing.h"
#include "async/worker_threads.h"

namespace postern {
namespace {

class FairShareTest : public LoopTest {
 protected:
  struct Taker {
    std::shared_ptr<Latch> displaced = std::make_shared<Latch>();
    std::unique_ptr<FairShare::Slot> slot;
  };

  // How many of `wanted` it gets.
  int take(const FairShare::Holder& holder, int wanted) {
    for (int got = 0; got < wanted; ++got) {
      Taker taker;
      auto slot = pool_.take(holder, taker.displaced);
      if (!slot) return got;
      taker.slot = *std::move(slot);
      takers_.push_back(std::move(taker));
    }
    return wanted;
  }

  bool isOpen(Latch& latch) {
    await(sleepFor(1ms));
    return latch.wait().await_ready();
  }

  // Of each in the order of taking: '#' if it has its slot, and '.' if it was displaced.
  std::string held() {
    std::string marks;
    for (Taker& taker : takers_) marks += isOpen(*taker.displaced) ? '.' : '#';
    return marks;
  }

  FairShare pool_{"things", 6};
  std::deque<Taker> takers_;
};

TEST_F(FairShareTest, OneMayTakeAllUntilOthersWantSomeAndThenLosesItsNewest) {
  EXPECT_EQ(take({"greedy"}, 100), 6);
  EXPECT_EQ(take({"second"}, 100), 3);
  EXPECT_EQ(held(), "###...###");
  EXPECT_EQ(take({"third"}, 100), 2);
  EXPECT_THAT(pool_.take({"greedy"}, {}),
              Fails(Fault::Busy, "limit of 6 things, and greedy has its share"));

  takers_.clear();
  EXPECT_EQ(take({"greedy"}, 100), 6);
}

TEST_F(FairShareTest, ACrowdOfSmallHoldersGivesWayOnlyToOneWithAReserve) {
  for (int i = 0; i < 6; ++i) take({std::to_string(i)}, 1);
  EXPECT_EQ(take({"one more"}, 1), 0);
  EXPECT_EQ(take({"node", 3}, 100), 3);
  EXPECT_EQ(take({"administrator", 64}, 4), 4);
}

TEST_F(FairShareTest, OneHoldersCapHoldsThoughThereIsRoom) {
  FairShare pool("things", 6, 1);
  const auto first = pool.take({"a"}, {});
  EXPECT_THAT(pool.take({"a"}, {}), Fails(Fault::Busy, "a has 1 things already"));
  EXPECT_THAT(pool.take({"b"}, {}), Succeeds());
}

TEST_F(FairShareTest, DisplacedTaskIsCancelledFromAnotherLoop) {
  std::vector<std::optional<Result<>>> outcomes(6);
  TaskSet running;
  for (auto& outcome : outcomes) {
    running.spawn(storeIn(outcome, pool_.run({"greedy"}, then<Result<>>(forever(), {}))));
  }
  WorkerThreads threads(2);
  EXPECT_THAT(
      await(runOn(threads.loop(1),
                  [this] { return pool_.run({"other"}, then<Result<>>(sleepFor(0s), {})); })),
      Succeeds());
  awaitCondition([&] { return outcomes.back().has_value(); });
  EXPECT_THAT(*outcomes.back(), Fails(Fault::Busy, "greedy has its share"));
  EXPECT_EQ(running.size(), 5U);
  await(threads.stop());
}

TEST_F(FairShareTest, ConnectionThatHoldsTheMostMemoryIsTheOneToGo) {
  constexpr size_t kBlock = ConnectionShare::kBlock;
  FairShare connections("connections", 2);
  std::atomic<uint64_t> refusals = 0;
  ConnectionShare greedy(connections, pool_, refusals);
  ConnectionShare modest(connections, pool_, refusals);
  // What it asked for before it was known counts too.
  EXPECT_TRUE(greedy.carry(6 * kBlock));
  EXPECT_TRUE(greedy.claim({"greedy"}));
  EXPECT_TRUE(modest.claim({"modest"}));
  EXPECT_TRUE(modest.carry(kBlock - 1));
  EXPECT_FALSE(isOpen(*greedy.displaced()));
  EXPECT_TRUE(modest.carry(1));
  EXPECT_TRUE(isOpen(*greedy.displaced()));

  greedy.putDown(6 * kBlock);
  EXPECT_TRUE(modest.carry(5 * kBlock));
  EXPECT_FALSE(isOpen(*modest.displaced()));
  EXPECT_FALSE(modest.carry(kBlock));
  EXPECT_TRUE(isOpen(*modest.displaced()));
  EXPECT_EQ(refusals.load(), 0U);
}

}  // namespace
}  // namespace postern
