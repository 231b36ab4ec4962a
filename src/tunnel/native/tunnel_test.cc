#include "async/manual_clock.h"
#include "base/crypto.h"
#include "net/testing.h"
#include "tunnel/native/agent_end.h"
#include "tunnel/native/server_end.h"

namespace postern::tunnel::native {
namespace {

using namespace std::string_view_literals;

constexpr uint16_t kForbiddenPort = 22;
constexpr uint16_t kSilentPort = 9;
constexpr uint16_t kIdlePort = 7;

// Stands for a target that never speaks, and counts how many are open.
class IdleStream final : public Stream {
 public:
  explicit IdleStream(int& open) : open_(open) { ++open_; }
  IdleStream(const IdleStream&) = delete;
  IdleStream& operator=(const IdleStream&) = delete;
  ~IdleStream() override { --open_; }

  Task<Result<Bytes>> read() override { return then<Result<Bytes>>(forever(), {}); }
  Task<Result<>> write(Bytes /*bytes*/) override { co_return {}; }
  Task<Result<>> closeWrite() override { co_return {}; }
  Task<Error> untilUnwritable() override { return then<Error>(forever(), {}); }

 private:
  int& open_;
};

// Both real ends, over TCP.
class NativeTunnel : public StreamTest {
 protected:
  void start(const http::Http2Limits& limits = kLimits) { startOn(connectedPair(), limits); }

  void startOn(Pair link, const http::Http2Limits& limits = kLimits) {
    auto [near, far] = std::move(link);
    server_.emplace(std::move(near), limits);
    AgentCallbacks callbacks{[this](const Hello& hello) { hello_ = hello; },
                             std::bind_front(&NativeTunnel::dialForServer, this)};
    agent_.spawn(storeIn(agentEnd_, serveAgentEnd(std::move(far), std::move(callbacks), limits)));
    running_.spawn(storeIn(serverEnd_, server().run()));
  }

  Task<DialResult> dialForServer(HostPort target) {
    if (target.port == kForbiddenPort) co_return fail(Fault::Forbidden, "not that port");
    if (target.port == kSilentPort) co_await forever();
    if (target.port == kIdlePort) co_return std::make_unique<IdleStream>(idleStreams_);
    co_return std::move(nextTarget_);
  }

  // The server's end of a new stream, and the target's.
  Pair open() {
    auto [inner, target] = connectedPair();
    nextTarget_ = std::move(inner);
    return {await(server().dial({"localhost", 80})).value(), std::move(target)};
  }

  void expectEcho() {
    auto [near, far] = open();
    send(*near, "ping");
    EXPECT_EQ(receive(*far, 4), "ping");
    send(*far, "pong");
    EXPECT_EQ(receive(*near, 4), "pong");
  }

  ServerEnd& server() { return server_.value(); }

  std::optional<ServerEnd> server_;
  std::optional<Hello> hello_;
  std::unique_ptr<Stream> nextTarget_;
  int idleStreams_ = 0;
  std::optional<Error> serverEnd_;
  std::optional<Error> agentEnd_;
  TaskSet agent_;
  TaskSet running_;
};

TEST_F(NativeTunnel, HelloReachesTheAgent) {
  start();
  server().greet(Hello{EgressMode::Cluster, true, "label", {cidr("10.42.0.0/16")}}.encode());
  awaitCondition([&] { return hello_.has_value(); });
  EXPECT_EQ(hello_.value().mode, EgressMode::Cluster);
  EXPECT_EQ(hello_.value().podRanges, std::vector{cidr("10.42.0.0/16")});
}

TEST_F(NativeTunnel, EitherSideMayFinishFirst) {
  start();
  for (const bool serverFirst : {true, false}) {
    auto [first, second] = open();
    if (!serverFirst) std::swap(first, second);
    send(*first, "question");
    finish(*first);
    EXPECT_EQ(receiveAll(*second), "question");
    send(*second, "answer");
    finish(*second);
    EXPECT_EQ(receiveAll(*first), "answer");
  }
}

TEST_F(NativeTunnel, RefusedAndHungDialsLeaveTheTunnelWorking) {
  start();
  std::optional<DialResult> hung;
  TaskSet dialling;
  dialling.spawn(storeIn(hung, server().dial({"localhost", kSilentPort})));
  EXPECT_THAT(await(server().dial({"localhost", kForbiddenPort})),
              Fails(Fault::Forbidden, "not that port"));
  expectEcho();
  EXPECT_FALSE(hung);
}

TEST_F(NativeTunnel, StalledStreamPinsLittleDelaysNobodyAndResumesIntact) {
  start();
  const std::string bulk = randomBytes(size_t{16} << 20);
  for (const bool towardsNode : {true, false}) {
    auto [writer, reader] = open();
    if (!towardsNode) std::swap(writer, reader);
    size_t taken = 0;
    TaskSet feeding;
    feeding.spawn(feed(*writer, bulk, taken));
    size_t before = 0;
    do {
      before = taken;
      for (int i = 0; i < 5; ++i) expectEcho();
    } while (taken != before);
    EXPECT_LT(taken, size_t{2} << 20);
    EXPECT_TRUE(receiveAll(*reader) == bulk);
  }
}

TEST_F(NativeTunnel, ResetCrossesInBothDirections) {
  start();
  for (const bool byServer : {true, false}) {
    auto [leaver, stayer] = open();
    if (!byServer) std::swap(leaver, stayer);
    leaver.reset();
    EXPECT_THAT(receiveAll(*stayer), Fails(Fault::Broken, "reset"));
  }
}

// nghttp2 would take a burst of more than a thousand for an attack.
TEST_F(NativeTunnel, TenThousandResetsLeaveNothingAndAreNotTakenForAnAttack) {
  start();
  int dials = 0;
  const auto churn = [&]() -> Task<> {
    for (int i = 0; i < 100; ++i, ++dials)
      EXPECT_THAT(co_await server().dial({"localhost", kIdlePort}), Succeeds());
  };
  TaskSet lanes;
  for (int i = 0; i < 100; ++i) lanes.spawn(churn());
  // In steps, so that only a stall runs out of time, and a slow machine does not.
  for (int step = 1; step <= 10; ++step) awaitCondition([&] { return dials >= step * 1000; });
  awaitCondition([&] { return idleStreams_ == 0; });
  EXPECT_EQ(server().health().streams, 0);
  expectEcho();
}

TEST_F(NativeTunnel, DialPastTheStreamLimitIsRefusedAtOnce) {
  start({.streams = 1});
  const auto held = open();
  EXPECT_THAT(await(server().dial({"localhost", kIdlePort})),
              Fails(Fault::Busy, "limit of 1 streams"));
}

TEST_F(NativeTunnel, LostAgentCutsEveryStream) {
  start();
  auto [near, far] = open();
  agent_.cancelAll();
  EXPECT_THAT(receiveAll(*near), Fails(Fault::Broken, "reset"));
  EXPECT_THAT(receiveAll(*far), Fails(Fault::Broken, "reset"));
}

TEST_F(NativeTunnel, HangingUpTellsTheAgentWhy) {
  start();
  const auto held = open();
  server().hangUp("node shop is revoked");
  await(agent_.untilEmpty());
  EXPECT_THAT(agentEnd_.value().message, testing::EndsWith("node shop is revoked"));
  EXPECT_THAT(receiveAll(*held.first), Fails(Fault::Broken, "revoked"));
}

TEST_F(NativeTunnel, AgentCannotKeepItsStreamsByAnnouncingThatItWillLeave) {
  auto [near, rogue] = connectedPair();
  server_.emplace(std::move(near));
  running_.spawn(storeIn(serverEnd_, server().run()));
  std::optional<DialResult> dialled;
  TaskSet dialling;
  dialling.spawn(storeIn(dialled, server().dial({"localhost", 80})));
  while (!receive(*rogue, 1).contains("\x01\x04\0\0\0\x01"sv)) continue;  // Its HEADERS.
  // Empty SETTINGS, 200 on stream 1, and a GOAWAY that spares stream 1.
  send(*rogue,
       "\0\0\0\4\0\0\0\0\0"
       "\0\0\1\1\4\0\0\0\1\x88"
       "\0\0\x08\7\0\0\0\0\0\0\0\0\1\0\0\0\0"sv);
  await(dialling.untilEmpty());
  server().hangUp("revoked");
  EXPECT_THAT(receiveAll(*dialled.value().value()), Fails(Fault::Broken, "revoked"));
}

// A turn of the loop takes a microsecond, however busy the machine is.
class NativeTunnelInTurns : protected TimeSource, public NativeTunnel {
 protected:
  void pass(Duration duration) { steady = steady.load() + duration; }
  Task<> countTurns() {
    for (;; pass(1us)) co_await Loop::current().nextTurn();
  }
};

// Windows are sized by the round trip, and would let megabytes stand before a keystroke.
TEST_F(NativeTunnelInTurns, APeersSlowStartIsNotTakenForDistance) {
  constexpr Duration kSettingUp = 100ms;
  http::Http2Limits limits = kLimits;
  limits.pingInterval = 1h;
  auto [near, far] = unixPair();
  running_.spawn(countTurns());
  running_.spawn(storeIn(serverEnd_, server_.emplace(std::move(near), limits).run()));
  await(sleepFor(0s));
  pass(kSettingUp);
  agent_.spawn(storeIn(agentEnd_, serveAgentEnd(std::move(far), {}, limits)));
  awaitCondition([&] {
    const Duration measured = server().health().roundTrip;
    return measured > 0s && measured < kSettingUp / 2;
  });
}

TEST_F(NativeTunnel, MalformedFrameEndsTheTunnelWithItsCause) {
  auto [near, rogue] = connectedPair();
  // Empty SETTINGS, then DATA on stream 0.
  send(*rogue, std::string_view("\0\0\0\4\0\0\0\0\0"
                                "\0\0\1\0\0\0\0\0\0x",
                                19));
  finish(*rogue);
  EXPECT_THAT(await(ServerEnd(std::move(near)).run()).message,
              testing::HasSubstr("the peer broke HTTP/2's rules: DATA: stream_id == 0"));
}

// The clock is the first base, so that it outlives every timer.
class NativeTunnelOverTime : protected ManualClock, public NativeTunnel {};

TEST_F(NativeTunnelOverTime, EitherEndDropsAPeerAfter25SecondsOfSilence) {
  auto [toAgent, mutedAgent] = connectedPair();
  auto [toServer, mutedServer] = connectedPair();
  running_.spawn(storeIn(serverEnd_, server_.emplace(std::move(toAgent)).run()));
  agent_.spawn(storeIn(agentEnd_, serveAgentEnd(std::move(toServer), {}, kLimits)));
  await(advance(24s));
  EXPECT_FALSE(serverEnd_ || agentEnd_);
  await(advance(5s));
  EXPECT_EQ(serverEnd_.value().message, "the peer was silent for 25s");
  EXPECT_EQ(agentEnd_.value().message, "the peer was silent for 25s");
}

TEST_F(NativeTunnelOverTime, AnIdleTunnelAndItsStreamAreKept) {
  startOn(unixPair());
  auto [near, far] = open();
  await(advance(10min));
  EXPECT_FALSE(serverEnd_ || agentEnd_);
  send(*near, "ping");
  EXPECT_EQ(receive(*far, 4), "ping");
}

}  // namespace
}  // namespace postern::tunnel::native
