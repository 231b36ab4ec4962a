#include "async/fair_queue.h"

#include <array>
#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "async/testing.h"

namespace postern {
namespace {

class Fair : public LoopTest {
 protected:
  using Outcome = std::optional<Result<FairQueue::Seat>>;

  Outcome& ask(FairQueue& queue, std::string_view flow) {
    asking_.spawn(storeIn(outcomes_.emplace_back(), queue.take(flow)));
    return outcomes_.back();
  }
  Outcome& ask(std::string_view flow) { return ask(queue_, flow); }

  FairQueue queue_{4, 1h};
  FairQueue impatient_{2, 1ms};
  std::deque<Outcome> outcomes_;
  TaskSet asking_;
};

TEST_F(Fair, OneFlowLeavesHalfTheSeatsToOthers) {
  for (int i = 0; i < 10; ++i) ask("noisy");
  EXPECT_EQ(queue_.taken(), 2);
  EXPECT_EQ(queue_.waiting(), 8);
  EXPECT_TRUE(ask("quiet").has_value());
}

TEST_F(Fair, TwoNoisyFlowsStillLeaveASeat) {
  for (const char* flow : {"a", "a", "a", "b", "b", "b"}) ask(flow);
  EXPECT_TRUE(ask("quiet").has_value());
}

TEST_F(Fair, FreeSeatsGoToTheFlowsInTurn) {
  for (const char* flow : {"w", "x", "y", "z"}) ask(flow);
  const std::array waiting{&ask("a"), &ask("a"), &ask("b")};
  outcomes_[0].reset();
  awaitCondition([&] { return waiting[0]->has_value(); });
  waiting[0]->reset();
  awaitCondition([&] { return waiting[2]->has_value(); });
  EXPECT_FALSE(*waiting[1]);
}

TEST_F(Fair, SharedSeatsKeepOnlyTheirOwnFlowWaiting) {
  for (const char* flow : {"a", "b", "c", "d", "e"}) {
    for (int i = 0; i < 4; ++i) ask(flow).value().value().share();
  }
  EXPECT_FALSE(ask("a").has_value());
  EXPECT_TRUE(ask("quiet").has_value());
}

TEST_F(Fair, LongestFlowMakesRoomInAFullQueue) {
  for (size_t i = 0; queue_.waiting() < FairQueue::kMostWaiting; ++i) ask(std::to_string(i % 10));
  const Outcome& quiet = ask("quiet");
  EXPECT_FALSE(quiet.has_value());
  awaitCondition([&] { return queue_.refused() == 1; });
  EXPECT_FALSE(quiet.has_value());
}

TEST_F(Fair, FullQueueRefusesAtOnceAndOnlyItsOwnFlow) {
  for (size_t i = 0; i < 2 + FairQueue::kMostWaitingInFlow; ++i) ask("noisy");
  const Outcome& refused = ask("noisy");
  EXPECT_TRUE(refused && !*refused && refused->error().fault == Fault::Busy);
  EXPECT_TRUE(ask("quiet").value().has_value());
}

TEST_F(Fair, FloodOfRefusalsIsHeldBack) {
  for (size_t i = 0; i < 2 + FairQueue::kMostWaitingInFlow; ++i) ask("noisy");
  size_t prompt = 0;
  while (prompt < 100 * FairQueue::kPromptRefusals && ask("noisy")) ++prompt;
  EXPECT_GE(prompt, FairQueue::kPromptRefusals);
  EXPECT_FALSE(outcomes_.back());
  outcomes_[0].reset();
  EXPECT_EQ(queue_.taken(), 1);  // The seat that it gave up is not given back.
}

TEST_F(Fair, WaitEndsWithThePatience) {
  ask(impatient_, "a");
  const Outcome& late = ask(impatient_, "a");
  awaitCondition([&] { return late.has_value(); });
  EXPECT_EQ(late.value().error().message, "no seat came free in 1ms");
  EXPECT_EQ(impatient_.waiting(), 0);
}

TEST_F(Fair, CancelledWaitersGiveBackEvenASeatJustGranted) {
  for (int i = 0; i < 5; ++i) ask("a");
  outcomes_[0].reset();
  asking_.cancelAll();
  EXPECT_EQ(queue_.taken(), 1);
  EXPECT_EQ(queue_.waiting(), 0);
}

TEST_F(Fair, ASeatThatAnotherThreadGivesBackWakesAWaiterHere) {
  Outcome& held = ask("a");
  ask("a");
  const Outcome& waiter = ask("a");
  ASSERT_FALSE(waiter.has_value());
  const std::jthread other([&] { held.reset(); });
  awaitCondition([&] { return waiter.has_value(); });
  EXPECT_TRUE(waiter.value().has_value());
}

Task<> takeSeatsInTurn(FairQueue& queue, std::atomic<int>& seated) {
  for (int i = 0; i < 500; ++i) {
    const auto seat = co_await queue.take("everyone");
    EXPECT_TRUE(seat.has_value());
    EXPECT_LE(++seated, 2);
    // Flows that come and go, so that idle ones are forgotten meanwhile.
    const std::string passing = std::to_string(i);
    EXPECT_TRUE((co_await queue.take(passing)).has_value());
    --seated;
  }
}

TEST_F(Fair, AFlowOnManyThreadsHasOneShareAndNoWaiterIsForgotten) {
  FairQueue queue(3, 30s);
  std::atomic<int> seated = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { Loop().run(takeSeatsInTurn(queue, seated)); });
  }
  threads.clear();
  EXPECT_EQ(queue.taken(), 0);
  EXPECT_EQ(queue.refused(), 0);
}

}  // namespace
}  // namespace postern
