#include "tunnel/native/resumption/resumable_stream.h"

#include <initializer_list>
#include <vector>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "tunnel/native/resumption/testing.h"

namespace postern::tunnel::native {
namespace {

// Two ends with nothing but a leg between them.
class TwoResumableEnds : protected ManualClock, public LoopTest {
 protected:
  static constexpr Duration kTimeout = 1min;
  static constexpr size_t kBulk = size_t{4} << 20U;

  struct End {
    explicit End(size_t which) : user(0, which) {
      user.adopt(stream->open());
      running.spawn(stream->run());
    }

    std::shared_ptr<Account> account = std::make_shared<Account>();
    std::shared_ptr<ResumableStream> stream = std::make_shared<ResumableStream>(account, kTimeout);
    StreamUser user;
    TaskSet running;
  };

  TwoResumableEnds() { replaceLeg(); }

  void pass(Duration duration = 0s) { await(advance(duration)); }

  void replaceLeg() {
    leg_ = std::make_shared<MemoryLink>();
    near_.stream->attach(leg_->end(0));
    far_.stream->attach(leg_->end(1));
  }

  void copyBulk() {
    near_.user.write(kBulk);
    pass(10s);
    EXPECT_EQ(far_.user.received, near_.user.ordered);
    EXPECT_TRUE(far_.user.isIntact);
  }

  std::shared_ptr<MemoryLink> leg_;
  End near_{0};
  End far_{1};
};

TEST_F(TwoResumableEnds, AStalledReaderHoldsLittleAndDoesNotStallTheOtherDirection) {
  near_.user.pause(true);
  far_.user.write(kBulk);
  copyBulk();
  EXPECT_LE(far_.user.written, 2 * Bytes::kBatch);

  replaceLeg();
  copyBulk();
  near_.user.pause(false);
  pass(1s);
  EXPECT_EQ(near_.user.received, kBulk);
  EXPECT_TRUE(near_.user.isIntact);
}

TEST_F(TwoResumableEnds, AWindowGrowsForAReaderThatKeepsUp) {
  copyBulk();
  EXPECT_GT(far_.account->windows.taken(), 0);
  EXPECT_EQ(near_.account->windows.taken(), 0);
}

TEST_F(TwoResumableEnds, AStreamGoesOnWhenOthersHaveSpentItsNodesBudgets) {
  ASSERT_TRUE(near_.account->kept.take(kBudgetOfNode));
  ASSERT_TRUE(far_.account->windows.take(kBudgetOfNode));
  copyBulk();
  EXPECT_EQ(near_.account->kept.taken(), kBudgetOfNode);
  EXPECT_EQ(far_.account->windows.taken(), kBudgetOfNode);
}

TEST_F(TwoResumableEnds, AWriterWaitsInAnOutage) {
  leg_->cut();
  near_.user.write(kBulk);
  pass(kTimeout - 1s);
  EXPECT_EQ(near_.user.written, 0);
  replaceLeg();
  copyBulk();
}

TEST_F(TwoResumableEnds, ACloseEndsOnlyWhenTheOtherEndHasIt) {
  leg_->hold();
  near_.user.write(10);
  near_.user.close();
  pass(10s);
  EXPECT_FALSE(near_.user.writeEnd);
  replaceLeg();
  pass(100ms);
  EXPECT_THAT(near_.user.writeEnd, testing::Optional(Succeeds()));
  EXPECT_THAT(far_.user.readEnd, testing::Optional(Succeeds()));
  EXPECT_EQ(far_.user.received, 10);
}

TEST_F(TwoResumableEnds, AnAckWaitsForOtherFrames) {
  pass(1s);
  near_.user.close();
  pass(1ms);
  EXPECT_FALSE(near_.user.writeEnd);
  pass(20ms);
  EXPECT_TRUE(near_.user.writeEnd);
}

TEST_F(TwoResumableEnds, AnAckGoesAtOnceIfItsConnectionSendsAnyway) {
  pass(1s);
  leg_->isAboutToSend = true;
  near_.user.close();
  pass(1ms);
  EXPECT_TRUE(near_.user.writeEnd);
}

TEST_F(TwoResumableEnds, ALegOnWhichNothingIsHeardDoesNotRestartTheTimeout) {
  leg_->cut();
  pass(kTimeout - 1s);
  replaceLeg();
  leg_->hold();
  pass(1s);
  EXPECT_THAT(near_.user.readEnd, testing::Optional(Fails(Fault::Timeout, "no tunnel")));
  EXPECT_EQ(near_.running.size(), 0);
}

TEST_F(TwoResumableEnds, AResetThatIsNeverAnsweredIsKeptOnlyForTheTimeout) {
  leg_->hold();
  near_.user.leave();
  pass(kTimeout - 1ms);
  EXPECT_EQ(near_.running.size(), 1);
  pass(1ms);
  EXPECT_EQ(near_.running.size(), 0);
  EXPECT_FALSE(near_.stream->loss());
}

// The test plays the far end, and breaks the rules.
class RogueResumableEnd : protected ManualClock, public LoopTest {
 protected:
  using enum Frame::Type;

  // What the stream's reader gets, if the leg carries these frames and is then closed.
  Result<std::string> outcomeOf(std::initializer_list<Frame> frames) {
    const auto stream = std::make_shared<ResumableStream>(std::make_shared<Account>(), 1min);
    const auto leg = std::make_shared<MemoryLink>();
    const std::unique_ptr<Stream> rogue = leg->end(1);
    const std::unique_ptr<Stream> handle = stream->open();
    stream->attach(leg->end(0));
    TaskSet running;
    running.spawn(stream->run());
    Bytes bytes;
    for (const Frame& frame : frames) {
      frame.appendHeaderTo(bytes);
      bytes.append(frame.payload);
    }
    EXPECT_THAT(await(rogue->write(std::move(bytes))), Succeeds());
    EXPECT_THAT(await(rogue->closeWrite()), Succeeds());
    await(running.untilEmpty());
    return await(readAll(*handle, Bytes::kBatch));
  }
};

TEST_F(RogueResumableEnd, WhatIsSentAgainIsDeliveredOnce) {
  EXPECT_EQ(outcomeOf({{Data, 0, 3, "abc"}, {Data, 1, 4, "bcde"}, {Data, 0, 1, "a"}, {End, 5}}),
            "abcde");
}

TEST_F(RogueResumableEnd, ShortAndLongPiecesOfOneReadStayInOrder) {
  EXPECT_EQ(outcomeOf({{Data, 0, 2, "ab"},
                       {Data, 2, 1, "c"},
                       {Ack},
                       {Data, 3, 5, "defgh"},
                       {Data, 8, 1, "i"},
                       {End, 9}}),
            "abcdefghi");
}

TEST_F(RogueResumableEnd, AClosedLegIsNoEnd) {
  EXPECT_THAT(outcomeOf({}), Fails(Fault::Broken, "before it was whole"));
  EXPECT_THAT(outcomeOf({{Data, 0, 9, "abc"}}), Fails(Fault::Broken, "before it was whole"));
}

TEST_F(RogueResumableEnd, ABrokenRuleFailsTheStreamAndNoLaterEndUndoesThat) {
  const std::string tooMuch(kFirstWindow + 1, 'x');
  EXPECT_THAT(outcomeOf({{Data, 1, 1, "b"}, {End, 0}}), Fails(Fault::Broken, "left a gap"));
  EXPECT_THAT(outcomeOf({{Data, 0, 2, "ab"}, {End, 1}}), Fails(Fault::Broken, "its last byte"));
  EXPECT_THAT(outcomeOf({{Data, 0, kFirstWindow + 1, tooMuch}, {End, 0}}),
              Fails(Fault::Broken, "more than its window"));
  EXPECT_THAT(outcomeOf({{Ack, 1}, {End, 0}}), Fails(Fault::Broken, "never sent"));
  EXPECT_THAT(outcomeOf({{Blocked, ~uint64_t{0}}}), Fails(Fault::Broken, "too large"));
  EXPECT_THAT(outcomeOf({{Reset}, {End, 0}}), Fails(Fault::Broken, "reset by the other end"));
}

// A sender fills the window and says that it is blocked, and the reader takes it all or nothing.
uint32_t windowAfterRound(Inbox& inbox, bool readerKeepsUp) {
  static const std::string kBatch(kFirstWindow, 'x');
  const Frame ack = inbox.takeAck();
  for (uint64_t at = ack.offset; at < ack.offset + ack.count; at += kBatch.size()) {
    inbox.add(Bytes(inbox.admit({Frame::Type::Data, at, kFirstWindow, kBatch}).value()));
    if (readerKeepsUp) inbox.take();
  }
  inbox.noteBlocked({Frame::Type::Blocked, ack.offset + ack.count});
  while (!inbox.empty()) inbox.take();
  return inbox.takeAck().count;
}

TEST(ResumableInbox, ItsWindowDoublesUpToTheLargestAndThenGoesBackToTheBudget) {
  Budget budget(kBudgetOfNode);
  {
    Inbox inbox(budget);
    EXPECT_EQ(windowAfterRound(inbox, false), kFirstWindow);
    for (uint32_t window = 2 * kFirstWindow; window <= kLargestWindow; window *= 2)
      EXPECT_EQ(windowAfterRound(inbox, true), window);
    EXPECT_EQ(windowAfterRound(inbox, true), kLargestWindow);
    EXPECT_EQ(budget.taken(), kLargestWindow - kFirstWindow);
  }
  EXPECT_EQ(budget.taken(), 0);
}

TEST(ResumableInbox, ItsWindowDoesNotGrowForAReaderThatHasOnlyJustCaughtUp) {
  Budget budget(kBudgetOfNode);
  Inbox inbox(budget);
  const std::string half(kFirstWindow / 2, 'x');
  for (const uint64_t at : {uint32_t{0}, kFirstWindow / 2})
    inbox.add(Bytes(inbox.admit({Frame::Type::Data, at, kFirstWindow / 2, half}).value()));
  while (!inbox.empty()) inbox.take();
  inbox.noteBlocked({Frame::Type::Blocked, kFirstWindow});
  EXPECT_EQ(inbox.takeAck().count, kFirstWindow);
  EXPECT_EQ(windowAfterRound(inbox, true), 2 * kFirstWindow);
}

TEST(ResumableInbox, ItsWindowGrowsNeitherPastTheBudgetNorOnASendersWordAlone) {
  Budget budget(size_t{2} * kFirstWindow);
  Inbox inbox(budget);
  inbox.noteBlocked({Frame::Type::Blocked, kLargestWindow});
  EXPECT_EQ(inbox.takeAck().count, kFirstWindow);
  EXPECT_EQ(windowAfterRound(inbox, true), 2 * kFirstWindow);
  EXPECT_EQ(windowAfterRound(inbox, true), 2 * kFirstWindow);
}

TEST(ResumableOutbox, ItKeepsItsOwnShareAndWhatBothBudgetsAllow) {
  for (const bool isNodeTheLimit : {true, false}) {
    Budget server(isNodeTheLimit ? kBudgetOfNode : kFirstWindow);
    Budget node(isNodeTheLimit ? kFirstWindow : kBudgetOfNode, &server);
    Outbox outbox(node);
    const auto add = [&] {
      Bytes bytes(std::string(kFirstWindow, 'x'));
      return outbox.add(bytes);
    };
    EXPECT_TRUE(add());
    EXPECT_TRUE(add());
    EXPECT_FALSE(add());
    EXPECT_EQ(node.taken(), kFirstWindow);
    EXPECT_EQ(server.taken(), kFirstWindow);

    // What is left fits its own share.
    Bytes batch;
    outbox.appendFrames(batch, Bytes::kBatch);
    EXPECT_THAT(outbox.noteAck({Frame::Type::Ack, kFirstWindow}), Succeeds());
    EXPECT_EQ(node.taken() + server.taken(), 0);
    EXPECT_TRUE(add());
  }
}

}  // namespace
}  // namespace postern::tunnel::native
