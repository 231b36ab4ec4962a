#include "routing/presence.h"

#include "async/manual_clock.h"
#include "async/testing.h"
#include "routing/testing.h"

namespace postern::routing {
namespace {

class NodesPresence : protected ManualClock, public LoopTest, public ServerAndAgent {
 protected:
  NodesPresence() : ServerAndAgent(1min) {
    connect();
    await(advance(1s));
    dial();
    await(advance(1s));
  }

  Presence after(Duration duration) {
    await(advance(duration));
    return dispatcher().presenceOf("shop");
  }
  Result<> checkPresent() { return dispatcher().checkPresent({"shop", 10250}); }
};

TEST_F(NodesPresence, ItIsDetachedWhileItsStreamsAreKeptAndThenDisconnected) {
  EXPECT_EQ(after(0s).state, Presence::State::Connected);
  links.front()->cut();
  const Presence detached = after(1s);
  EXPECT_EQ(detached.state, Presence::State::Detached);
  EXPECT_EQ(detached.away, 1s);
  EXPECT_EQ(detached.keptStreams, 1);
  EXPECT_THAT(checkPresent(), Succeeds());  // A dial would still wait for it.
  after(1s);
  EXPECT_THAT(checkPresent(), Fails(Fault::Unreachable, "it has been away for 2s"));

  after(1min);
  calls.clear();
  EXPECT_EQ(after(0s).state, Presence::State::Disconnected);
  EXPECT_EQ(resumer().tallyOf("shop").lost, 1);
}

TEST_F(NodesPresence, AStalledTunnelCountsAsNone) {
  links.front()->isStalled = true;
  const Presence stalled = after(10s);
  EXPECT_EQ(stalled.state, Presence::State::Detached);
  EXPECT_THAT(stalled.reason, testing::HasSubstr("its link stopped answering"));
  EXPECT_THAT(checkPresent(), Fails(Fault::Unreachable, "node shop: no tunnel"));
  links.front()->isStalled = false;
  EXPECT_EQ(after(2s).state, Presence::State::Connected);
  EXPECT_THAT(checkPresent(), Succeeds());
}

TEST_F(NodesPresence, ItsTallyOutlastsItsStreamsButNotItsRecord) {
  links.front()->cut();
  after(1s);
  connect();
  after(1s);
  calls.clear();
  after(1s);
  resumer().noteChange("shop");
  EXPECT_EQ(resumer().tallyOf("shop").resumed, 1);
  EXPECT_EQ(resumer().tallyOf("shop").lost, 0);
  resumer().forget("shop");
  EXPECT_EQ(resumer().tallyOf("shop").resumed, 0);
}

}  // namespace
}  // namespace postern::routing
