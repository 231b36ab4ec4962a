#include "routing/resumer.h"

#include "async/manual_clock.h"
#include "async/testing.h"
#include "routing/duplicate_agents.h"
#include "routing/testing.h"

namespace postern::routing {
namespace {

using testing::HasSubstr;
using tunnel::native::kFirstWindow;

// It starts with one tunnel, which has one stream.
class ResumedStreams : protected ManualClock, public LoopTest, public ServerAndAgent {
 protected:
  static constexpr Duration kTimeout = 1min;

  ResumedStreams() : ServerAndAgent(kTimeout) {}

  void pass(Duration duration = 0s) { await(advance(duration)); }

  Link& reconnect() {
    pass(1ms);
    Link& link = connect();
    pass();
    return link;
  }

  Call& open() {
    Call& call = dial();
    pass(100ms);
    EXPECT_TRUE(call.caller.hasBegun && call.target.hasBegun);
    return call;
  }

  void expectToEndWhole(Call& call) {
    for (auto* user : {&call.caller, &call.target}) {
      user->write(1000);
      user->close();
    }
    pass(100ms);
    EXPECT_TRUE(call.caller.endedCleanly() && call.target.endedCleanly());
    EXPECT_TRUE(call.caller.isIntact && call.target.isIntact);
    EXPECT_EQ(call.caller.received, call.target.ordered);
    EXPECT_EQ(call.target.received, call.caller.ordered);
  }

  static void expectCut(const tunnel::native::StreamUser& user, Fault fault, const char* words) {
    EXPECT_THAT(user.readEnd, testing::Optional(Fails(fault, words)));
  }

  void expectNothingKept() {
    EXPECT_EQ(resumer().size(), 0);
    EXPECT_EQ(agent().streams.size(), 0);
  }

  void expectMetric(std::string_view name, int value) {
    metrics::Report report;
    resumer().report(report);
    EXPECT_THAT(report.text(), HasSubstr(fmt::format("\npostern_{} {}\n", name, value)));
  }

  Link& first_ = reconnect();
  Call& call_ = open();
};

TEST_F(ResumedStreams, AStreamGoesOnWithWhatWasWrittenInTheOutage) {
  first_.holdAfter(kAgent, 30'000);
  first_.holdAfter(kServer, 20);
  call_.caller.write(500'000);
  call_.target.write(500'000);
  pass();
  first_.cut();
  pass(kTimeout - 1s);
  EXPECT_EQ(resumer().streamsOf("shop"), 1);
  expectMetric("nodes_detached", 1);
  expectMetric("streams_detached", 1);

  reconnect();
  pass(2 * kTimeout);
  expectMetric("nodes_detached", 0);
  expectMetric("streams_resumed_total", 1);
  expectToEndWhole(call_);
  expectMetric("streams_lost_total", 0);
  expectNothingKept();
}

TEST_F(ResumedStreams, AStreamLeavesASoundTunnelAsSoonAsThereIsANewerOne) {
  call_.target.write(10);
  call_.target.close();
  reconnect();
  expectMetric("streams_moved_total", 1);
  EXPECT_EQ(await(dispatcher().registry().tunnelsOf("shop").front()->health()).streams, 0);
  expectToEndWhole(call_);
}

TEST_F(ResumedStreams, ALateOldTunnelDeliversNothingTwice) {
  first_.hold();
  call_.caller.write(5000);
  call_.target.write(5000);
  reconnect();
  EXPECT_EQ(call_.caller.received + call_.target.received, 10'000);
  first_.flow();
  expectToEndWhole(call_);
}

TEST_F(ResumedStreams, ALateResumptionTakesTheStreamOnlyForAMoment) {
  first_.cut();
  pass(1ms);
  Link& late = connect();
  late.holdAfter(kAgent, 0);
  pass();
  reconnect();
  // A byte at a time, or the agent would see the request together with its withdrawal.
  for (int i = 0; i < 1000; ++i) {
    late.holdAfter(kAgent, 1);
    pass();
  }
  pass(100ms);
  expectMetric("streams_resumed_total", 2);
  expectToEndWhole(call_);
}

TEST_F(ResumedStreams, TheTimeoutResetsBothEndsAndIsNoCleanEnd) {
  first_.cut();
  call_.caller.close();
  call_.target.close();
  pass(kTimeout - 1ms);
  EXPECT_FALSE(call_.caller.readEnd || call_.target.readEnd || call_.caller.writeEnd);
  pass(1ms);
  expectCut(call_.caller, Fault::Timeout, "no tunnel for 60s");
  expectCut(call_.target, Fault::Broken, "reset");
  EXPECT_THAT(call_.caller.writeEnd, testing::Optional(Fails(Fault::Timeout, "no tunnel")));
  expectMetric("streams_lost_total", 1);
  expectNothingKept();
}

TEST_F(ResumedStreams, AResetInAnOutageArrivesAfterItBehindTheLastBytes) {
  Call& other = open();
  first_.cut();
  call_.caller.write(100);
  other.target.write(100);
  pass();
  call_.caller.leave();
  other.target.leave();
  reconnect();
  EXPECT_EQ(call_.target.received + other.caller.received, 200);
  expectCut(call_.target, Fault::Broken, "reset");
  expectCut(other.caller, Fault::Broken, "reset");
  expectMetric("streams_lost_total", 0);
  expectNothingKept();
}

TEST_F(ResumedStreams, ARestartedAgentEndsTheStreamAtOnce) {
  first_.cut();
  startAgent();
  reconnect();
  expectCut(call_.caller, Fault::Broken, "agent has restarted");
  expectMetric("streams_lost_total", 1);
  expectNothingKept();
}

TEST_F(ResumedStreams, AnAgentThatTimedOutFirstEndsTheStreamAtOnce) {
  first_.hold();
  first_.cut(kAgent);
  pass(kTimeout);
  EXPECT_FALSE(call_.caller.readEnd);
  reconnect();
  expectCut(call_.caller, Fault::Broken, "agent has given it up");
}

TEST_F(ResumedStreams, AStoppingAgentFinishesItsStreamsBesideItsSuccessor) {
  startAgent();
  reconnect();
  pass(10s);
  expectToEndWhole(call_);
}

TEST_F(ResumedStreams, AStoppingAgentIsNotAskedForItsSuccessorsStreams) {
  startAgent();
  Link& second = reconnect();
  Call& newer = open();
  second.cut();
  pass(1s);
  reconnect();
  expectToEndWhole(newer);
}

TEST_F(ResumedStreams, TheHelloOfARestartedServerEndsItsStreamsAtTheAgent) {
  first_.cut();
  call_.caller.leave();
  startServer();
  pass(1s);
  EXPECT_FALSE(call_.target.readEnd);
  reconnect();
  expectCut(call_.target, Fault::Broken, "reset");
  expectNothingKept();
}

TEST_F(ResumedStreams, ADialWhoseAnswerWasLostIsResetOnTheNextTunnel) {
  first_.holdAfter(kServer, 0);
  Call& lost = dialOnce(resumer());
  pass();
  first_.cut();
  pass(1s);
  EXPECT_TRUE(lost.dialError && lost.target.hasBegun && !lost.target.readEnd);
  EXPECT_EQ(resumer().streamsOf("shop"), 1);
  reconnect();
  expectCut(lost.target, Fault::Broken, "reset");
  expectMetric("streams_resumed_total", 1);
  expectToEndWhole(call_);
  expectNothingKept();
}

TEST_F(ResumedStreams, ADialThatItsCallerGaveUpIsResetAtOnce) {
  first_.holdAfter(kServer, 0);
  Call& left = dial();
  pass();
  left.dialling.cancelAll();
  first_.flow();
  pass();
  expectCut(left.target, Fault::Broken, "reset");
  expectToEndWhole(call_);
  expectNothingKept();
}

TEST_F(ResumedStreams, ARefusedDialIsNotKept) {
  Call& refused = dial();
  refused.isAllowed = false;
  pass();
  EXPECT_THAT(refused.dialError.value().message, HasSubstr("not that port"));
  EXPECT_EQ(resumer().size(), 1);
}

TEST_F(ResumedStreams, RevokingReplacingOrDeletingANodeEndsItsDetachedStreamsAtOnce) {
  const auto resetTo = [](store::NodeState state) {
    store::NodeRecord record = recordWithKey("first");
    record.reset(state, wallNow());
    return std::optional(record);
  };
  for (const auto& record : {resetTo(store::NodeState::Revoked), resetTo(store::NodeState::Open),
                             std::optional<store::NodeRecord>()}) {
    setRecord(recordWithKey("first"));
    reconnect();
    Call& call = open();
    for (const auto& link : links) link->cut();
    pass(1s);
    setRecord(record);
    pass();
    expectCut(call.caller, Fault::Forbidden, "was revoked, replaced or deleted");
    EXPECT_EQ(resumer().size(), 0);
  }
}

TEST_F(ResumedStreams, ADeletedNodesCountsGoWithItsLastStream) {
  first_.cut();
  setRecord(std::nullopt);
  resumer().forget("shop");
  pass();
  expectMetric("streams_lost_total", 1);
  EXPECT_EQ(resumer().tallyOf("shop").lost, 0);
}

TEST_F(ResumedStreams, ADialUnderWayStillFollowsANodeThatWasDeletedAndIsBack) {
  first_.holdAfter(kServer, 0);
  Call& late = dialOnce(resumer());
  pass();
  setRecord(std::nullopt);
  resumer().forget("shop");
  pass();
  setRecord(recordWithKey("first"));
  first_.flow();
  pass(100ms);
  first_.cut();
  pass(1s);
  reconnect();
  expectToEndWhole(late);
}

TEST_F(ResumedStreams, RenewalsEndNothingEvenOnceTheFirstKeyIsRetired) {
  first_.cut();
  store::NodeRecord record = recordWithKey("first");
  for (const char* key : {"second", "third"}) {
    record.addKey({.purpose = "kubelet", .fingerprint = key});
    setRecord(record);
    pass(1s);
  }
  ASSERT_FALSE(record.listsKey("first"));
  reconnect();
  expectToEndWhole(call_);
}

// Here the newcomer would even know the stream, and the freeing of the name was not seen.
TEST_F(ResumedStreams, AnotherMachineUnderTheNameIsNeverAsked) {
  first_.cut();
  call_.caller.write(100);
  pass();
  setRecord(recordWithKey("another"));
  reconnect();
  expectCut(call_.caller, Fault::Forbidden, "replaced");
  EXPECT_EQ(call_.target.received, 0);
  expectMetric("streams_resumed_total", 0);
}

TEST_F(ResumedStreams, ADialToAStalledTunnelFailsWithTheCauseUntilItsLinkAnswers) {
  first_.hold();
  first_.isStalled = true;
  Call& waiting = dial();
  pass(3s);
  EXPECT_EQ(dispatcher().registry().connectedNodes(), 1);
  pass(3s);
  EXPECT_EQ(dispatcher().registry().connectedNodes(), 0);
  EXPECT_THAT(waiting.dialError.value().message, HasSubstr("its link stopped answering"));
  expectMetric("nodes_detached", 1);

  pass(10s);
  Call& later = dial();
  pass();
  EXPECT_THAT(later.dialError.value().message, HasSubstr("it has been away for 12s"));

  first_.flow();
  first_.isStalled = false;
  pass(1s);
  expectToEndWhole(open());
  expectToEndWhole(call_);
  expectNothingKept();
}

TEST_F(ResumedStreams, OneInstanceIsNotAskedWhetherItIsItsOwnDuplicate) {
  const auto vet = [&](uint32_t instance) {
    std::optional<Result<>> verdict;
    TaskSet vetting;
    vetting.spawn(storeIn(verdict, vetNewAgent(dispatcher().sharedDirectory(), "shop",
                                               hostPort("192.0.2.2:2"), instance)));
    pass(500ms);
    return verdict.value();
  };
  EXPECT_THAT(vet(agent().streams.instance()), Succeeds());
  EXPECT_THAT(vet(~agent().streams.instance()), Fails(Fault::Conflict, "another agent"));
}

TEST_F(ResumedStreams, PastTheServersLimitOfStreamsADialIsRefused) {
  Resumer small(dispatcher().sharedDirectory(), kTimeout, {.streams = 1});
  Call& one = dialOnce(small);
  EXPECT_THAT(dialOnce(small).dialError.value().message, HasSubstr("at its limit of 1 streams"));
  expectToEndWhole(one);
  expectToEndWhole(dialOnce(small));
  calls.clear();
}

TEST_F(ResumedStreams, PastANodesLimitOfStreamsADialIsRefused) {
  Latch answered;
  const Resumer::Dial slow = [&](const tunnel::StreamTag& /*tag*/) {
    return then<tunnel::DialResult>(answered.wait(), fail(Fault::Forbidden, "no"));
  };
  const Plan plan = dispatcher().directory().plan({"shop", 1});
  std::optional<tunnel::DialResult> last;
  TaskSet dialling;
  while (!last) dialling.spawn(storeIn(last, resumer().open(plan, slow)));
  EXPECT_THAT(last.value(), Fails(Fault::Busy, "node shop"));
  EXPECT_EQ(resumer().size(), tunnel::kMostStreams);
  answered.open();
  pass();
  EXPECT_EQ(resumer().size(), 1);
}

TEST_F(ResumedStreams, AtTheServersLimitOfBytesWritersWaitAndLoseNothing) {
  constexpr size_t kLimit = 2 * Bytes::kBatch;
  Resumer small(dispatcher().sharedDirectory(), kTimeout, {.keptBytes = kLimit});
  Call& call = dialOnce(small);
  call.caller.write(size_t{2} << 20U);
  pass(1s);
  ASSERT_EQ(call.target.received, call.caller.ordered);

  first_.holdAfter(kServer, 0);
  call.caller.write(size_t{2} << 20U);
  pass(1s);
  EXPECT_GT(small.keptBytes(), 0);
  EXPECT_LE(small.keptBytes(), kLimit);
  EXPECT_LE(call.caller.written - (size_t{2} << 20U), kFirstWindow + Bytes::kBatch + kLimit);
  first_.flow();
  pass(1s);
  expectToEndWhole(call);
  EXPECT_EQ(small.keptBytes(), 0);
  calls.clear();
}

TEST_F(ResumedStreams, AStoppingServerResetsItsStreamsAndRefusesNewOnes) {
  TaskSet stopping;
  stopping.spawn(resumer().stop());
  pass(10ms);
  EXPECT_EQ(stopping.size(), 0);
  expectCut(call_.caller, Fault::Unavailable, "shutting down");
  expectCut(call_.target, Fault::Broken, "reset");
  EXPECT_THAT(dial().dialError.value().message, HasSubstr("shutting down"));
  expectNothingKept();
}

TEST_F(ResumedStreams, AStoppingServerWaitsASecondAtMostForASilentAgent) {
  first_.hold();
  TaskSet stopping;
  stopping.spawn(resumer().stop());
  pass(990ms);
  EXPECT_EQ(stopping.size(), 1);
  pass(10ms);
  EXPECT_EQ(stopping.size() + resumer().size(), 0);
}

TEST_F(ResumedStreams, AStoppingAgentResetsItsStreams) {
  TaskSet stopping;
  stopping.spawn(agent().streams.resetAll());
  pass();
  EXPECT_EQ(stopping.size(), 0);
  expectCut(call_.caller, Fault::Broken, "reset by the other end");
  expectCut(call_.target, Fault::Broken, "reset");
  expectNothingKept();
}

}  // namespace
}  // namespace postern::routing
