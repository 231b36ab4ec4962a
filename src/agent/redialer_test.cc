#include "agent/redialer.h"

#include <algorithm>
#include <map>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "base/scope_exit.h"

namespace postern::agent {
namespace {

using testing::Each;
using testing::ElementsAre;

class Redialling : public LoopTest {
 protected:
  enum class Host : uint8_t { Accepts, Refuses, IsSilent, HasNoRoute };

  Redialling() { redialer_.noteTunnel({"last", 1}, {"192.0.2.1", 1}); }

  // A dial meets the link as it is at its start. So TCP's own retries are left out.
  Task<Redialer::Dialled> dial(HostPort target) {
    dialled_.push_back(target.host);
    mostAtOnce_ = std::max(mostAtOnce_, ++atOnce_);
    const ScopeExit ended([this] { --atOnce_; });
    const Host host = hosts_.contains(target.host) ? hosts_[target.host] : others_;
    if (host == Host::HasNoRoute) co_return fail(Fault::Unreachable, "no route");
    co_await (host == Host::IsSilent ? forever() : sleepFor(roundTrip_));
    if (host == Host::Accepts) co_return nullptr;
    co_return fail(Error{Fault::Unreachable, "refused"}.with(Cause::ConnectionRefused));
  }

  Task<Result<>> open(Server server) {
    const HostPort& name = server.url.authority;
    CO_TRY(co_await withTimeout(15s, "the dial", redialer_.dial(name, name)));
    ++handshakes_;
    co_await sleepFor(handshake_);
    if (failsHandshakes_) co_return fail(Fault::Broken, "no handshake");
    co_return {};
  }

  Task<> untilConnected(bool isUrgent) {
    const Redialer::Open attempt = std::bind_front(&Redialling::open, this);
    for (;; co_await sleepFor(pauses_.back())) {
      if (co_await redialer_.tryServers(servers_, isUrgent, attempt)) break;
      pauses_.push_back(redialer_.nextPause(1h));
    }
    isConnected_ = true;
  }

  void begin(Host others, bool isUrgent = true) {
    others_ = others;
    isConnected_ = false;
    tasks_.spawn(untilConnected(isUrgent));
  }
  void pass(Duration time) { await(clock_.advance(time)); }

  ManualClock clock_;
  std::vector<Server> servers_{{.url = {.authority = {"last", 1}}}};
  std::map<std::string, Host> hosts_;
  Host others_ = Host::Accepts;
  Duration roundTrip_ = 50ms;
  Duration handshake_ = 0s;
  bool failsHandshakes_ = false;

  std::vector<std::string> dialled_;
  std::vector<Duration> pauses_;
  int atOnce_ = 0;
  int mostAtOnce_ = 0;
  int handshakes_ = 0;
  bool isConnected_ = false;
  Redialer redialer_{std::bind_front(&Redialling::dial, this)};
  TaskSet tasks_;
};

TEST_F(Redialling, ASoundLinkGetsOneDial) {
  begin(Host::Accepts);
  pass(1min);
  EXPECT_TRUE(isConnected_);
  EXPECT_THAT(dialled_, ElementsAre("last"));
}

TEST_F(Redialling, StreamsHaveTheLinkSoonAfterAnyOutageThoughNoNameResolves) {
  servers_.insert(servers_.begin(), {.url = {.authority = {"other", 1}}});
  hosts_ = {{"last", Host::IsSilent}, {"other", Host::IsSilent}};
  for (const Host down : {Host::IsSilent, Host::HasNoRoute}) {
    for (Duration outage = 5s; outage <= 60s; outage += 2450ms) {
      begin(down);
      pass(outage);
      others_ = Host::Accepts;
      pass(1200ms);
      ASSERT_TRUE(isConnected_) << formatDuration(outage);
    }
  }
  EXPECT_THAT(pauses_, Each(0s));
  EXPECT_LE(mostAtOnce_, 8);
  EXPECT_LE(redialer_.nextPause(1h), 500ms);
}

TEST_F(Redialling, WithNoStreamsItBacksOffAndNeverKnocks) {
  begin(Host::HasNoRoute, /*isUrgent=*/false);
  pass(1min);
  EXPECT_THAT(dialled_, Each("last"));
  EXPECT_GE(pauses_.back(), 7s);
}

TEST_F(Redialling, AServerThatRefusesIsSpared) {
  begin(Host::Refuses);
  pass(1min);
  EXPECT_LE(dialled_.size(), 13U);
  EXPECT_GE(pauses_.back(), 7s);
}

TEST_F(Redialling, AServerThatFailsHandshakesIsSpared) {
  failsHandshakes_ = true;
  begin(Host::Accepts);
  pass(1min);
  EXPECT_LE(dialled_.size(), 13U);
}

TEST_F(Redialling, AnotherServersAnswerShowsThatTheLinkIsUp) {
  servers_.push_back({.url = {.authority = {"other", 1}}});
  hosts_["other"] = Host::Refuses;
  begin(Host::IsSilent);
  pass(3min);
  EXPECT_GE(pauses_.back(), 7s);
}

TEST_F(Redialling, ASlowLinkGetsOneHandshake) {
  roundTrip_ = handshake_ = 4s;
  begin(Host::Accepts);
  pass(8s);
  EXPECT_TRUE(isConnected_);
  EXPECT_EQ(handshakes_, 1);
}

TEST_F(Redialling, ASlowNameMayLeadAwayFromAnAddressThatRefuses) {
  hosts_["192.0.2.1"] = Host::Refuses;
  roundTrip_ = 3s;
  begin(Host::Accepts);
  pass(250ms - 1ms);
  roundTrip_ = 50ms;
  pass(3s);
  EXPECT_TRUE(isConnected_);
  EXPECT_THAT(dialled_, ElementsAre("last", "192.0.2.1"));
}

TEST_F(Redialling, StartingOverEndsADialThatHangs) {
  begin(Host::IsSilent, /*isUrgent=*/false);
  pass(5s);
  others_ = Host::Accepts;
  redialer_.startOver({Fault::Unreachable, "a new route"});
  pass(100ms);
  EXPECT_TRUE(isConnected_);
}

TEST_F(Redialling, OnlyATunnelThatLastedClearsTheBackOff) {
  for (int failures = 0; failures < 6; ++failures) redialer_.nextPause(10s);
  redialer_.noteTunnel({"last", 1}, {"192.0.2.1", 1});
  pass(9s);
  EXPECT_GE(redialer_.nextPause(10s), 7s);
  redialer_.noteTunnel({"last", 1}, {"192.0.2.1", 1});
  pass(10s);
  EXPECT_LE(redialer_.nextPause(10s), 500ms);
}

}  // namespace
}  // namespace postern::agent
