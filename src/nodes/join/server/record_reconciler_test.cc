// What a server does to stored records and tokens by itself, with right clocks and wrong ones.
#include <array>
#include <ctime>

#include "net/testing.h"
#include "nodes/join/server/node_lifecycle.h"

namespace postern::join {
namespace {

// The clock has been watched for two hours, and the API server's is so far ahead of it.
void watchClock(ClockCheck& clock, std::chrono::seconds ahead) {
  for (const auto ago : {2h, 0h})
    clock.note({Clock::now() - ago, wallNow() - ago, wallNow() - ago + ahead});
}

std::string dateHeaderOf(WallTime time) {
  const std::time_t seconds = time.time_since_epoch().count();
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%a, %d %b %Y %H:%M:%S GMT",
                                     ::gmtime_r(&seconds, &parts))};
}

class RecordSweep : public StreamTest {
 protected:
  void start(bool hasWitness) {
    clock_.emplace(hasWitness ? &api_ : nullptr);
    tokens_.emplace(store::openTokenFile(folder_ / "tokens").value(), passwords_, table_.policy(),
                    "pin", *clock_);
    tokens_->usePasswords({"agent secret", "server secret"});
    await(tokens_->load());
    await(records_.load());
    nodes_.emplace(JoinContext{records_, table_, passwords_, *tokens_, *clock_, issuer_,
                               Admission::Auto, 40ms, hasWitness ? &api_ : nullptr},
                   tunnels_, [this]() -> Task<bool> { co_return hasNewestTokens_; });
  }

  template <typename Record>
  void put(store::RecordStore<Record>& records, const Record& record) {
    const auto set = [&](Record& stored) -> Task<Result<>> {
      stored = record;
      co_return {};
    };
    EXPECT_THAT(await(records.update(record.name, set)), Succeeds());
  }

  void putVacant(store::NodeRecord record) {
    record.vacate();
    put(records_, record);
  }

  // Names are taken in order, so the sweep is over when the last has gone.
  void sweep() {
    putVacant({.name = "zzz", .revokedUntil = wallNow() - 48h});
    TaskSet running;
    running.spawn(nodes_->reconciler.run());
    awaitCondition([&] { return !records_.find("zzz"); });
  }

  TemporaryFolder folder_;
  std::string nodeWithPod_;
  std::string date_ = "Sun, 06 Nov 1994 08:49:37 GMT";
  kube::Api api_{[this](http::Request request) -> Task<Result<http::Response>> {
    const bool hasPod = !nodeWithPod_.empty() && request.target.ends_with("%3D" + nodeWithPod_);
    http::Response response =
        http::Response::of(200, "application/json", hasPod ? R"({"items": [{}]})" : "{}");
    response.headers.add("date", date_);
    co_return response;
  }};
  routing::RoutingTable table_{routing::Policy{.mode = tunnel::EgressMode::Pod}};
  routing::TunnelRegistry tunnels_{"none has come"};
  store::Records records_{store::openSqlite(folder_ / "nodes.db").value()};
  Passwords passwords_{{}, false};
  Published<Issuer> issuer_{
      {pki::Authority::create("server"), pki::Authority::create("client"), 1h, "k3s"}};
  std::optional<ClockCheck> clock_;
  std::optional<TokenManager> tokens_;
  std::optional<NodeLifecycle> nodes_;
  bool hasNewestTokens_ = true;
};

TEST_F(RecordSweep, TheWitnessIsTheApiServersDateHeader) {
  ClockCheck clock(&api_);
  EXPECT_FALSE(clock.isSteady());
  await(clock.compare());
  EXPECT_THAT(formatTime(clock.earliest()), testing::StartsWith("1994-11-06T08:"));
  EXPECT_GT(clock.latest(), clock.earliest() + 8760h);
  EXPECT_TRUE(clock.isSteady());
  EXPECT_FALSE(clock.isSettled());
}

TEST_F(RecordSweep, AClockThatWasSetIsDoubtedForAnHour) {
  const auto clockSetBack = [](std::chrono::minutes ago) {
    ClockCheck clock(nullptr);
    clock.note({Clock::now() - 9h, wallNow() + 24h, wallNow() + 24h});
    EXPECT_FALSE(clock.isSteady());
    clock.note({Clock::now() - ago, wallNow() - ago, wallNow() - ago});
    return clock;
  };
  EXPECT_FALSE(clockSetBack(50min).isSteady());
  EXPECT_TRUE(clockSetBack(70min).isSettled());
}

TEST_F(RecordSweep, ARevocationEndsByTheClockThatDatesPodsTokens) {
  start(/*hasWitness=*/true);
  for (const auto ahead : {-20s, 20s, 3600s}) {
    const std::string name = fmt::format("shop{}", ahead.count());
    put(records_, {.name = name, .state = store::NodeState::Revoked});
    const WallTime there = wallNow() + ahead;
    date_ = dateHeaderOf(there);
    ASSERT_THAT(await(nodes_->admin.replace(name, {})), Succeeds());
    EXPECT_EQ(records_.find(name)->revokedUntil, there);
  }
}

TEST_F(RecordSweep, AnApiServerThatIsFarBehindEndsNoRevocationAndLowersNoBar) {
  start(/*hasWitness=*/true);
  put(records_, {.name = "shop", .state = store::NodeState::Revoked});
  EXPECT_THAT(await(nodes_->admin.replace("shop", {})), Fails(Fault::Conflict, "server's 1994"));
  EXPECT_EQ(records_.find("shop")->state, store::NodeState::Revoked);

  put(records_, {.name = "till"});
  const WallTime before = wallNow();
  ASSERT_THAT(await(nodes_->admin.replace("till", {})), Succeeds());
  EXPECT_GE(records_.find("till")->certifiedAfter, before - 5min);
}

TEST_F(RecordSweep, ASlowClockLowersNoDate) {
  start(/*hasWitness=*/true);
  const WallTime truly = wallNow() + 24h;
  put(records_, {.name = "shop", .joined = truly, .certifiedAfter = truly - 5min});
  const store::NodeRecord before = *records_.find("shop");

  // The API server is on the same machine, which has just started.
  clock_->note({Clock::now(), wallNow(), wallNow()});
  sweep();
  EXPECT_EQ(*records_.find("shop"), before);

  *clock_ = ClockCheck(&api_);
  watchClock(*clock_, 24h);
  ASSERT_TRUE(clock_->isSettled());
  sweep();
  EXPECT_EQ(*records_.find("shop"), before);
}

TEST_F(RecordSweep, DatesComeBackOnlyAsFarAsTheLaterClock) {
  start(/*hasWitness=*/true);
  const WallTime now = wallNow();
  put(records_, {.name = "shop", .joined = now + 8760h, .certifiedAfter = now + 8760h});
  watchClock(*clock_, 24h);
  sweep();
  const auto isTomorrow = testing::AllOf(testing::Gt(now + 23h), testing::Lt(now + 25h));
  EXPECT_THAT(records_.find("shop")->certifiedAfter, isTomorrow);
  EXPECT_THAT(records_.find("shop")->joined, isTomorrow);
}

TEST_F(RecordSweep, WithNoWitnessReplacedCertificatesStayRefused) {
  start(/*hasWitness=*/false);
  const WallTime ahead = wallNow() + 24h;
  put(records_, {.name = "shop", .joined = ahead, .certifiedAfter = ahead});
  watchClock(*clock_, 0h);
  sweep();
  EXPECT_EQ(records_.find("shop")->certifiedAfter, ahead);
  EXPECT_LE(records_.find("shop")->joined, wallNow());
}

TEST_F(RecordSweep, AVacantRecordGoesWhenNothingIsLeftInIt) {
  start(/*hasWitness=*/false);
  const std::string rotated = auth::TokenId::ofAgentToken("earlier secret").text();
  putVacant({.name = "held", .heldTokens = {rotated, tokens_->agentToken().text()}});
  putVacant({.name = "rejecting", .rejectedKeys = {"f00d"}});
  putVacant({.name = "rotated", .heldTokens = {rotated}});
  sweep();
  EXPECT_EQ(records_.all().size(), 3);

  // To a server that has missed a rotation, the newest token looks like an old one.
  watchClock(*clock_, 0h);
  hasNewestTokens_ = false;
  sweep();
  EXPECT_EQ(records_.all().size(), 3);

  hasNewestTokens_ = true;
  sweep();
  EXPECT_THAT(records_.all(),
              testing::ElementsAre(testing::Key("held"), testing::Key("rejecting")));
}

TEST_F(RecordSweep, ARevokedNamesRecordStaysWhileItHasAPod) {
  start(/*hasWitness=*/true);
  putVacant({.name = "shop", .revokedUntil = wallNow()});
  nodeWithPod_ = "shop";
  sweep();
  EXPECT_NE(records_.find("shop"), nullptr);
  nodeWithPod_.clear();
  sweep();
  EXPECT_EQ(records_.find("shop"), nullptr);
}

class TokenSweep : public RecordSweep {
 protected:
  // Each has a ttl of an hour. Gives the tokens' expiries after one sweep.
  std::map<std::string, WallTime> sweepTokens(const std::map<std::string, WallTime>& created,
                                              std::chrono::seconds apiServerAhead) {
    store::Tokens stored(store::openTokenFile(folder_ / "tokens").value());
    for (const auto& [id, time] : created)
      put(stored, {.name = id, .secretHash = "hash", .expires = time + 1h, .created = time});
    put(stored, {.name = "zzzzzz", .secretHash = "hash", .expires = wallNow() - 8760h});
    start(/*hasWitness=*/true);
    watchClock(*clock_, apiServerAhead);
    TaskSet running;
    running.spawn(tokens_->deleteExpired());
    std::map<std::string, WallTime> expiries;
    awaitCondition([&] {
      expiries.clear();
      const json::Value listed = tokens_->list().value();
      for (const json::Value& token : json::items(listed, "/items"))
        expiries[json::text(token, "/id")] = parseTime(json::text(token, "/expires")).value();
      return !expiries.contains("zzzzzz");
    });
    return expiries;
  }
};

TEST_F(TokenSweep, ASlowClockShortensNoToken) {
  const WallTime truly = wallNow() + 24h;
  auto expiries = sweepTokens({{"honest", truly}, {"future", truly + 8760h}}, 24h);
  EXPECT_EQ(expiries["honest"], truly + 1h);
  EXPECT_THAT(expiries["future"], testing::AllOf(testing::Gt(truly), testing::Lt(truly + 2h)));
}

TEST_F(TokenSweep, AFastClockDeletesNoTokenAndEndsNoHold) {
  const WallTime truly = wallNow() - 24h;
  EXPECT_EQ(sweepTokens({{"honest", truly}}, -24h)["honest"], truly + 1h);
  const auth::TokenId token{auth::TokenId::Kind::Bootstrap, "honest"};
  putVacant({.name = "held", .heldTokens = {token.text()}});
  sweep();
  EXPECT_NE(records_.find("held"), nullptr);
}

}  // namespace
}  // namespace postern::join
