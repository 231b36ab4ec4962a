#include "nodes/approval/server/waiting_room.h"

#include "async/manual_clock.h"
#include "async/testing.h"
#include "base/crypto.h"

namespace postern::approval {
namespace {

class WaitingMachines : public LoopTest {
 protected:
  bool enter(const std::string& node, size_t key, const std::string& from = "192.0.2.1") {
    return await(room_.enter(node, sha256(std::to_string(key)), from));
  }

  ManualClock time_;
  WaitingRoom room_{nullptr, 1h};
};

TEST_F(WaitingMachines, OneAddressCannotKeepAnothersOut) {
  for (size_t key = 0; key < WaitingRoom::kMostMachines; ++key) {
    ASSERT_TRUE(enter(fmt::format("node-{}", key / 4), key, fmt::format("2001:db8::{}", key)));
  }
  EXPECT_FALSE(enter("more", 0, "2001:db8::ffff"));
  EXPECT_TRUE(enter("shop", 0, "192.0.2.1"));
  EXPECT_TRUE(enter("node-0", 5000, "192.0.2.1"));
  EXPECT_EQ(room_.listOwn("node-0").size(), WaitingRoom::kMostForOneName);
  EXPECT_EQ(room_.listOwn("").size(), WaitingRoom::kMostMachines);
  EXPECT_TRUE(room_.hasLatelyOverflowed());
}

TEST_F(WaitingMachines, OneThatStopsAskingIsForgottenAndOneThatAsksKeepsItsDate) {
  const WallTime first = wallNow();
  ASSERT_TRUE(enter("keen", 1));
  ASSERT_TRUE(enter("gone", 2));
  await(time_.advance(1h));
  ASSERT_TRUE(enter("keen", 1));
  EXPECT_EQ(room_.listOwn("").size(), 2);

  await(time_.advance(1s));
  const WaitingRoom::Machines left = room_.listOwn("");
  ASSERT_EQ(left.size(), 1);
  EXPECT_EQ(left.front().node, "keen");
  EXPECT_EQ(left.front().since, first);
}

TEST_F(WaitingMachines, OneThatAClockHasDatedAheadDoesNotStay) {
  ASSERT_TRUE(enter("shop", 1));
  time_.shiftDate(-24h);
  EXPECT_THAT(room_.listOwn("shop"), testing::IsEmpty());
}

TEST_F(WaitingMachines, AnOverflowIsRememberedUntilItsMachineWouldHaveBeenForgotten) {
  for (size_t key = 0; key < WaitingRoom::kMostForOneName; ++key) ASSERT_TRUE(enter("shop", key));
  EXPECT_FALSE(room_.hasLatelyOverflowed());
  EXPECT_FALSE(enter("shop", 9));
  await(time_.advance(59min));
  EXPECT_TRUE(room_.hasLatelyOverflowed());

  await(time_.advance(2min));
  EXPECT_FALSE(room_.hasLatelyOverflowed());
  EXPECT_TRUE(enter("shop", 9));
}

}  // namespace
}  // namespace postern::approval
