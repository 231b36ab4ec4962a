#include "gateway/upstream/held_bodies.h"

#include "async/manual_clock.h"
#include "net/testing.h"

namespace postern::gateway {
namespace {

using HeldBodies = StreamTest;

TEST_F(HeldBodies, HalfReadRequestIsReadAgainFromItsStart) {
  auto [source, feeder] = connectedPair();
  const auto body = std::make_shared<RewindableBody>(std::move(source));
  send(*feeder, "one");
  EXPECT_EQ(receive(*body->fromStart(), 3), "one");
  send(*feeder, "two");
  finish(*feeder);
  EXPECT_EQ(receiveAll(*body->fromStart()), "onetwo");
  EXPECT_TRUE(body->canRewind());
}

TEST_F(HeldBodies, LargeRequestPassesWholeButOnlyOnce) {
  const std::string text(kMostHeldBytes + 1, 'x');
  const auto body = std::make_shared<RewindableBody>(sourceOf(text));
  EXPECT_EQ(receiveAll(*body->fromStart()), text);
  EXPECT_FALSE(body->canRewind());
}

TEST_F(HeldBodies, CutResponseFailsBeforeAnyOfItIsPassedOn) {
  const ManualClock stopped;
  auto [source, feeder] = connectedPair();
  http::Response response{.body = std::move(source)};
  send(*feeder, "half");
  feeder.reset();
  EXPECT_THAT(await(holdStart(response)), Fails(Fault::Broken, "reset"));
}

TEST_F(HeldBodies, TricklingResponseIsPassedOnUnfinished) {
  auto [source, feeder] = connectedPair();
  http::Response response{.body = std::move(source)};
  send(*feeder, "one");
  EXPECT_THAT(await(holdStart(response)), Succeeds());
  send(*feeder, "two");
  finish(*feeder);
  EXPECT_EQ(receiveAll(*response.body), "onetwo");
}

}  // namespace
}  // namespace postern::gateway
