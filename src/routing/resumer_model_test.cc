#include <rapidcheck.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "routing/testing.h"

namespace postern::routing {
namespace {

using tunnel::native::StreamUser;

// The choices of one step, which all come from one number.
class StepChoices {
 public:
  explicit StepChoices(uint64_t number) : left_(number) {}

  size_t below(size_t bound) { return std::exchange(left_, left_ / bound) % bound; }
  // Each order of magnitude is as likely as any other.
  size_t ofAnySize(size_t mostBits) { return 1 + below(size_t{1} << below(mostBits + 1)); }

 private:
  uint64_t left_;
};

class StreamsUnderFaults : protected ManualClock, public LoopTest {
 protected:
  using Call = ServerAndAgent::Call;

  void run(Duration timeout, bool withResets) {
    const auto steps = *rc::gen::container<std::vector<uint64_t>>(
        rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
    world_.emplace(timeout);
    world().connect();
    pass(0s);
    world().dialOnce(world().resumer());
    const Clock::time_point start = Clock::now();
    for (const uint64_t step : steps) take(StepChoices(step), withResets);

    // The links that were held stay so: each end must find out by itself.
    pass(0s);
    world().connect();
    const bool mayTimeOut = Clock::now() - start + kTimeToSettle >= timeout;
    forEachUser([](StreamUser& user) { user.pause(false); });
    RC_ASSERT(soonAll(haveEndsThatAgree));
    forEachUser([](StreamUser& user) { user.close(); });
    RC_ASSERT(soonAll(hasEnded));
    for (const Call& call : world().calls) checkOutcome(call, mayTimeOut);
    checkThatNothingLingers(timeout);
  }

 private:
  // A dead link's silence, a short timeout, and the longest pause between two resumptions.
  static constexpr Duration kTimeToSettle = 45s;
  static constexpr size_t kMostCalls = 6;

  ServerAndAgent& world() { return world_.value(); }
  void pass(Duration duration) { await(advance(duration)); }

  void take(StepChoices choices, bool withResets) {
    const bool letsItTakeEffect = choices.below(4) > 0;
    const size_t kind = choices.below(8);
    if (kind < 4) {
      useStream(choices, withResets);
    } else if (kind < 7) {
      disturbLink(choices);
    } else {
      pass(static_cast<int64_t>(choices.ofAnySize(15)) * 1ms);
    }
    if (letsItTakeEffect) pass(0s);
  }

  void useStream(StepChoices& choices, bool withResets) {
    Call& call = world().calls[choices.below(world().calls.size())];
    StreamUser& user = choices.below(2) == 0 ? call.caller : call.target;
    switch (choices.below(12)) {
      case 0:
      case 1:
        if (world().calls.size() < kMostCalls) world().dialOnce(world().resumer());
        break;
      case 2: user.close(); break;
      case 3: user.pause(true); break;
      case 4: user.pause(false); break;
      case 5:
        if (!withResets) break;
        if (&user == &call.caller) call.dialling.cancelAll();
        user.leave();
        break;
      case 6:
      case 7: user.write(choices.below(3 * Bytes::kBatch)); break;
      default: user.write(choices.ofAnySize(16));
    }
  }

  void disturbLink(StepChoices& choices) {
    // The newest is the one that matters most, and an older one may deliver late.
    const size_t age = choices.below(3) > 0 ? 0 : choices.below(3);
    auto& links = world().links;
    ServerAndAgent::Link& link = *links[links.size() - 1 - std::min(age, links.size() - 1)];
    const size_t end = choices.below(2);
    switch (choices.below(10)) {
      case 0: link.cut(); break;
      case 1: link.cut(end); break;
      case 2:
      case 3: link.holdAfter(end, choices.ofAnySize(17) - 1); break;
      case 4:
        link.hold();
        link.isStalled = true;
        break;
      case 5:
      case 6:
        link.flow();
        link.isStalled = false;
        break;
      default: world().connect();
    }
  }

  void forEachUser(const std::function<void(StreamUser&)>& act) {
    for (Call& call : world().calls) {
      act(call.caller);
      act(call.target);
    }
  }

  bool soonAll(bool (*holds)(const Call&)) {
    const Clock::time_point deadline = Clock::now() + kTimeToSettle;
    for (pass(0s); !std::ranges::all_of(world().calls, holds); pass(500ms)) {
      if (Clock::now() >= deadline) return false;
    }
    return true;
  }

  // Before the last closes: an end that is still open has heard of the other's failure, and else
  // has every byte so far.
  static bool haveEndsThatAgree(const Call& call) {
    if (call.dialling.size() > 0) return false;
    if (!call.caller.hasBegun) return true;
    const auto follows = [](const StreamUser& one, const StreamUser& other) {
      if (one.hasFailed()) return true;
      return other.hasFailed() ? one.isClosing : one.received == other.ordered;
    };
    return follows(call.caller, call.target) && follows(call.target, call.caller);
  }

  static bool hasEnded(const Call& call) {
    return !call.caller.hasBegun || (call.caller.hasEnded() && call.target.hasEnded());
  }

  static void checkDirection(const StreamUser& writer, const StreamUser& reader) {
    RC_ASSERT(reader.isIntact);
    RC_ASSERT(reader.received <= writer.ordered);
    if (!reader.readEnd || !*reader.readEnd) return;
    RC_ASSERT(writer.hasClosed);
    RC_ASSERT(reader.received == writer.ordered);
  }

  static void checkOutcome(const Call& call, bool mayTimeOut) {
    checkDirection(call.caller, call.target);
    checkDirection(call.target, call.caller);
    if (!call.caller.hasBegun || call.target.hasLeft) return;
    // The caller's close is a receipt.
    if (call.caller.writeEnd && *call.caller.writeEnd) RC_ASSERT(call.target.readEnd->has_value());
    if (mayTimeOut || call.caller.hasLeft) return;
    RC_ASSERT(call.caller.endedCleanly());
    RC_ASSERT(call.target.endedCleanly());
  }

  void checkThatNothingLingers(Duration timeout) {
    for (Call& call : world().calls) call.caller.leave();
    RC_ASSERT(world().resumer().streamsOf("shop") == size_t{0});
    // An agent waits that long if the last word of a stream was lost with its tunnel.
    for (const auto& link : world().links) link->cut();
    pass(timeout);
    RC_ASSERT(world().resumer().size() == size_t{0});
    RC_ASSERT(world().resumer().keptBytes() == size_t{0});
    const tunnel::native::AgentStreams& streams = world().agent().streams;
    RC_ASSERT(streams.size() + streams.openCount() == size_t{0});
    RC_ASSERT(streams.account().kept.taken() + streams.account().windows.taken() == size_t{0});
    for (const Call& call : world().calls) checkDirection(call.caller, call.target);
  }

  std::optional<ServerAndAgent> world_;
};

TEST_F(StreamsUnderFaults, NoStreamFailsWhileOutagesAreShorterThanTheTimeout) {
  EXPECT_TRUE(rc::check([&] { run(2h, /*withResets=*/false); }));
}

TEST_F(StreamsUnderFaults, EveryStreamDeliversExactlyItsBytesOrFailsAtBothEnds) {
  EXPECT_TRUE(rc::check([&](bool isShort) { run(isShort ? Duration(2s) : 2h, true); }));
}

}  // namespace
}  // namespace postern::routing
