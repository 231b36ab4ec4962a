#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "base/file.h"
#include "base/sqlite/connection.h"
#include "fleet/diagnosis.h"
#include "fleet/history_file.h"
#include "tunnel/native/server_end.h"

namespace postern::fleet {
namespace {

using enum routing::TunnelEvent::Kind;

constexpr const char* kSilence = "the peer was silent for 25s";
constexpr const char* kReset = "connection reset by peer";

RC_GTEST_PROP(History, MergesToTheSameInAnyOrder, ()) {
  const auto anyNews = rc::gen::map(
      rc::gen::pair(rc::gen::inRange(0, 20), rc::gen::inRange(0U, 3U)), [](const auto& drawn) {
        return History{{{.began = Instant(drawn.first * 1s), .revision = drawn.second}}};
      });
  auto news = *rc::gen::container<std::vector<History>>(anyNews);
  History forwards;
  History backwards;
  for (const History& one : news) forwards.merge(one);
  std::ranges::reverse(news);
  for (const History& one : news) backwards.merge(History::decode(one.encode()));
  RC_ASSERT(forwards.encode() == backwards.encode());
  RC_ASSERT(forwards.connections.size() <= History::kMostConnections);
  RC_ASSERT(!forwards.merge(backwards));
}

class FleetTest : public LoopTest {
 protected:
  void connect(const std::string& node, const std::string& host = "192.0.2.1") {
    tunnels_[node] = std::make_unique<tunnel::Tunnel>(nullptr, tunnel::native::kProtocol,
                                                      HostPort{host, ++port_}, Duration());
    first_.note(node, {Opened, tunnels_[node].get()});
  }
  void lose(const std::string& node, const std::string& why) {
    first_.note(node, {Ended, tunnels_.at(node).get(), why});
    tunnels_.erase(node);
  }
  void pass(Duration time) {
    await(clock_.advance(time));
    first_.beat();
    second_.beat();
  }
  void tellSecond() {
    for (const Histories::Line& line : first_.changesAfter(cursor_, 1000))
      second_.merge(json::parse(line.text).value(), Histories::From::Server);
  }
  Diagnosis diagnosisBy(const Histories& server, const std::string& node) {
    return diagnose({.name = node,
                     .state = "admitted",
                     .isConnected = tunnels_.contains(node),
                     .expires = expires_,
                     .object = object_,
                     .history = server.of(node),
                     .outages = server.outages()});
  }
  Diagnosis diagnosisOf(const std::string& node) { return diagnosisBy(first_, node); }

  ManualClock clock_;
  Histories first_{{CommonText("first:1"), instantNow()}};
  Histories second_{{CommonText("second:1"), instantNow()}};
  Histories::Cursor cursor_;
  std::map<std::string, std::unique_ptr<tunnel::Tunnel>> tunnels_;
  uint16_t port_ = 0;
  kube::Node object_;
  std::optional<WallTime> expires_;
};

TEST_F(FleetTest, ASilentNodeIsDownSinceItWasLastHeardOnEveryServer) {
  connect("a");
  pass(1h);
  EXPECT_EQ(diagnosisOf("a").health, Health::Ok);
  const WallTime heard = wallNow();
  pass(25s);
  lose("a", kSilence);
  pass(1h);
  tellSecond();
  EXPECT_EQ(diagnosisOf("a").cause, "link-silent");
  EXPECT_EQ(diagnosisOf("a").since, heard);
  EXPECT_EQ(diagnosisBy(second_, "a").toJson(), diagnosisOf("a").toJson());
}

TEST_F(FleetTest, AnUnknownCauseIsSaidToBeSo) {
  EXPECT_THAT(diagnosisOf("a").summary, testing::HasSubstr("cannot tell"));
  connect("a");
  lose("a", "TLS: bad record mac");
  EXPECT_EQ(diagnosisOf("a").cause, "unknown");
  EXPECT_THAT(diagnosisOf("a").summary, testing::HasSubstr("bad record mac"));
  EXPECT_EQ(diagnosisOf("a").fixedSummary(), "Its tunnel ended, and Postern cannot tell why.");
}

TEST_F(FleetTest, ThreeLossesFlapUntilTheNodeSettlesOrStaysAway) {
  connect("a");
  const WallTime first = wallNow();
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(diagnosisOf("a").health, Health::Ok);
    lose("a", kReset);
    pass(1min);
    connect("a");
  }
  EXPECT_EQ(diagnosisOf("a").cause, "flapping");
  EXPECT_EQ(diagnosisOf("a").since, first);
  lose("a", kReset);
  EXPECT_EQ(diagnosisOf("a").cause, "flapping");
  pass(2min);
  EXPECT_EQ(diagnosisOf("a").cause, "link-closed");
  connect("a");
  pass(9min);
  EXPECT_EQ(diagnosisOf("a").health, Health::Ok);
}

TEST_F(FleetTest, RestartsOfAnAgentOrAServerAreNoFlapping) {
  for (const char* why :
       {"the peer hung up: the agent is stopping", "the server is shutting down"}) {
    for (int i = 0; i < 4; ++i) {
      connect("a");
      lose("a", why);
    }
  }
  connect("a");
  EXPECT_EQ(diagnosisOf("a").health, Health::Ok);
  EXPECT_EQ(first_.of("a").connections.back().number, 8);
}

TEST_F(FleetTest, SpareTunnelsAreNoLosses) {
  connect("a");
  for (int i = 0; i < 3; ++i) {
    const tunnel::Tunnel spare(nullptr, tunnel::native::kProtocol, {"192.0.2.1", 0}, Duration());
    first_.note("a", {Opened, &spare});
    pass(1s);
    first_.note("a", {Ended, &spare, kReset});
  }
  EXPECT_EQ(diagnosisOf("a").health, Health::Ok);
  pass(1h);
  lose("a", kSilence);
  EXPECT_EQ(diagnosisOf("a").cause, "link-silent");
}

TEST_F(FleetTest, AnotherTunnelThatEndsFirstHidesNeitherTheClockNorTheLoss) {
  connect("a");
  first_.note("a", {.kind = Timed, .tunnel = tunnels_["a"].get(), .clockAhead = 2h});
  const auto holdAnother = [&](Duration time) {
    const tunnel::Tunnel other(nullptr, tunnel::native::kProtocol, {"192.0.2.1", 0}, Duration());
    first_.note("a", {Opened, &other});
    pass(time);
    first_.note("a", {Ended, &other, kReset});
  };
  holdAnother(1s);
  EXPECT_EQ(diagnosisOf("a").cause, "wrong-clock");
  holdAnother(1min);
  pass(1h);
  lose("a", kSilence);
  EXPECT_EQ(diagnosisOf("a").cause, "link-silent");
}

TEST_F(FleetTest, AFewScatteredLossesAreNoOutageOfAServerThatHasRestartedSince) {
  for (int i = 0; i < 8; ++i) {
    connect(fmt::format("lost{}", i), fmt::format("192.0.2.{}", i));
    lose(fmt::format("lost{}", i), kSilence);
  }
  EXPECT_EQ(diagnosisOf("lost0").outage.value().place, "first:1");
  pass(1h);
  for (int i = 0; i < 8; ++i) {
    const Connection held{.run = {CommonText("first:1"), instantNow()}, .began = instantNow()};
    json::Object line = History{{held}}.encode();
    line["node"] = fmt::format("held{}", i);
    first_.merge(line, Histories::From::Server);
  }
  EXPECT_FALSE(diagnosisOf("lost0").outage);
}

TEST_F(FleetTest, ASiteIsOneOutageOfWhichOthersAreNoPart) {
  for (const char* node : {"a", "b", "c", "earlier"}) connect(node);
  connect("elsewhere", "192.0.2.2");
  lose("earlier", kSilence);
  pass(1h);
  for (const char* node : {"a", "b", "elsewhere", "c"}) {
    lose(node, kSilence);
    pass(5s);
  }
  EXPECT_EQ(diagnosisOf("a").outage.value().nodes, 3);
  EXPECT_EQ(diagnosisOf("a").outage->place, "192.0.2.1");
  EXPECT_EQ(diagnosisOf("c").outage.value().id(), diagnosisOf("a").outage->id());
  EXPECT_FALSE(diagnosisOf("earlier").outage);
  EXPECT_FALSE(diagnosisOf("elsewhere").outage);
  connect("b");
  EXPECT_FALSE(diagnosisOf("a").outage);
}

TEST_F(FleetTest, ALostServersNodesAreOneOutageSinceItsLastSignOfLife) {
  for (const char* node : {"a", "b", "c"}) connect(node, fmt::format("192.0.2.{}", port_));
  pass(1h);
  tellSecond();
  const WallTime alive = wallNow();
  EXPECT_FALSE(second_.of("a").connections.back().ended);
  pass(7s);
  tunnels_.clear();
  const Diagnosis found = diagnosisBy(second_, "b");
  EXPECT_EQ(found.cause, "server-lost");
  EXPECT_EQ(found.since, alive);
  EXPECT_EQ(found.outage.value().place, "first:1");
}

TEST_F(FleetTest, AServerThatTakesLongToStopIsOneOutage) {
  for (const char* node : {"a", "b", "c"}) connect(node);
  for (const char* node : {"a", "b", "c"}) {
    lose(node, "the server is shutting down");
    pass(20s);
  }
  EXPECT_EQ(diagnosisOf("a").outage.value().id(), diagnosisOf("c").outage.value().id());
}

TEST_F(FleetTest, AKubeletThatFellSilentBehindATunnelStaysSoAcrossAReconnection) {
  connect("a");
  pass(1h);
  object_ = {.isKubeletSilent = true, .readySince = wallNow()};
  pass(1min);
  lose("a", "the server is shutting down");
  connect("a");
  EXPECT_EQ(diagnosisOf("a").cause, "kubelet-silent");
}

TEST_F(FleetTest, AConnectedNodeIsJudgedByItsClockAndThenItsKubelet) {
  connect("a");
  pass(1h);
  object_ = {.isKubeletSilent = true, .readySince = wallNow()};
  EXPECT_EQ(diagnosisOf("a").cause, "kubelet-silent");
  first_.note("a", {.kind = Timed, .tunnel = tunnels_["a"].get(), .clockAhead = -2h});
  EXPECT_EQ(diagnosisOf("a").summary, "Its clock is 2h behind the server's.");
  first_.note("a", {Timed, tunnels_["a"].get()});
  lose("a", kSilence);
  pass(1min);
  connect("a");
  EXPECT_EQ(diagnosisOf("a").health, Health::Ok) << "its kubelet has had no time to report";
  pass(1min);
  EXPECT_EQ(diagnosisOf("a").cause, "kubelet-silent");
}

TEST_F(FleetTest, AnExpiredCertificateIsTheCauseUnlessTheNodeHadGoneAnyway) {
  connect("stopped");
  connect("cut off");
  connect("killed");
  lose("killed", kReset);
  lose("stopped", "the peer hung up: the agent is stopping");
  expires_ = wallNow() + 1h;
  pass(2h);
  lose("cut off", "the node's certificate has expired");
  EXPECT_EQ(diagnosisOf("stopped").cause, "agent-stopped");
  EXPECT_EQ(diagnosisOf("killed").cause, "link-closed");
  EXPECT_THAT(diagnosisOf("killed").summary, testing::EndsWith("has expired since."));
  EXPECT_EQ(diagnosisOf("cut off").cause, "certificate-expired");
}

TEST_F(FleetTest, AFlappingNodeIsSavedOnceAndTheFileOutlastsDamage) {
  const TemporaryFolder folder;
  const std::string path = folder / "db/history.db";
  for (int i = 0; i < 100; ++i) {
    connect("a");
    lose("a", kReset);
  }
  connect("gone");
  Histories::Cursor cursor;
  EXPECT_EQ(first_.changesAfter(cursor, 1000).size(), 3);
  {
    HistoryFile file(path, first_);
    EXPECT_THAT(await(file.save()), Succeeds());
    first_.forget("gone");
    EXPECT_THAT(await(file.save()), Succeeds());
  }
  await(HistoryFile(path, second_).load());
  EXPECT_EQ(second_.of("a").encode(), first_.of("a").encode());
  EXPECT_TRUE(second_.of("gone").connections.empty());

  {
    auto rival = sqlite::Connection::open(path).value();
    for (const char* statement : {"PRAGMA locking_mode = EXCLUSIVE", "BEGIN EXCLUSIVE"})
      ASSERT_THAT(rival.run(statement), Succeeds());
    await(HistoryFile(path, second_).load());
    EXPECT_TRUE(pathExists(path)) << "a lock is no damage";
  }

  ASSERT_THAT(writeFile(path, std::string(8192, 'x')), Succeeds());
  HistoryFile damaged(path, first_);
  await(damaged.load());
  EXPECT_THAT(await(damaged.save()), Succeeds());
}

}  // namespace
}  // namespace postern::fleet
