// The rules about time, through whole joins, on a clock that the test moves.
#include "nodes/join/server/node_lifecycle.h"

#include <map>
#include <memory>
#include <optional>

#include "async/manual_clock.h"
#include "async/testing.h"
#include "base/crypto.h"
#include "base/encoding.h"

namespace postern::join {
namespace {

// It uses no other thread, so whatever a timer starts is done before the clock moves on.
template <typename Record>
class MemoryBackend final : public store::Backend<Record> {
 public:
  Task<Result<std::optional<Record>>> get(std::string name) override {
    co_return stored_.contains(name) ? std::optional(stored_[name]) : std::nullopt;
  }
  Task<Result<uint64_t>> put(Record record) override {
    record.version = ++version_;
    stored_[record.name] = record;
    co_return record.version;
  }
  Task<Result<>> remove(Record record) override {
    stored_.erase(record.name);
    co_return {};
  }
  Task<> follow(store::Backend<Record>::Observer observer) override {
    observer.loaded();
    co_return;
  }

 private:
  std::map<std::string, Record> stored_;
  uint64_t version_ = 0;
};

struct JoiningMachine {
  std::string password = toHex(randomBytes(16));
  pki::Key key = pki::Key::generate();
};

MATCHER(AwaitsApproval, "") { return !arg && isWaiting(arg.error()); }  // NOLINT(*-naming)

class JoinsInTime : public LoopTest {
 protected:
  static constexpr Duration kLifetime = 10min;
  static constexpr Duration kOneSweep = 11s;

  void start(Admission admission) {
    tokens_.usePasswords({"agent secret", "server secret"});
    nodes_.emplace(
        JoinContext{records_, table_, passwords_, tokens_, clock_, issuer_, admission, kLifetime},
        tunnels_, []() -> Task<bool> { co_return true; });
    await(records_.load());
    await(tokens_.load());
    await(clock_.compare());
    running_.spawn(clock_.follow());
  }

  void reconcile() { running_.spawn(nodes_->reconciler.run()); }
  void pass(Duration duration) { await(time_.advance(duration)); }

  auth::TokenId createToken(std::chrono::seconds ttl) {
    const auto made = await(tokens_.create(json::Object{{"ttlSeconds", ttl.count()}}));
    return {auth::TokenId::Kind::Bootstrap, json::text(made.value(), "/id")};
  }

  Result<std::string> ask(const std::string& node, const JoiningMachine& machine,
                          const std::optional<auth::TokenId>& token = {}) {
    JoinRequest request{{kKubeletClient, node, {}, machine.key.signingRequest()}, machine.password};
    request.from = "192.0.2.1";
    request.token = token.value_or(tokens_.agentToken());
    if (token) request.bootstrapToken = token->value;
    return await(nodes_->registrar.certify(request, {}));
  }

  ManualClock time_;
  const JoiningMachine first_;
  const JoiningMachine second_;
  routing::RoutingTable table_{routing::Policy()};
  routing::TunnelRegistry tunnels_{"none has come"};
  store::Records records_{std::make_unique<MemoryBackend<store::NodeRecord>>(),
                          [this](const std::string& name, const store::SharedRecord& record) {
                            nodes_->gate.noteRecord(name, record.get());
                          }};
  Passwords passwords_{{}, false};
  ClockCheck clock_{nullptr};
  TokenManager tokens_{std::make_unique<MemoryBackend<store::BootstrapToken>>(), passwords_,
                       table_.policy(), "pin", clock_};
  Published<Issuer> issuer_{
      {pki::Authority::create("server"), pki::Authority::create("client"), 24h, "k3s"}};
  std::optional<NodeLifecycle> nodes_;
  TaskSet running_;
};

TEST_F(JoinsInTime, AClaimThatComesToNothingFreesItsName) {
  start(Admission::Auto);
  reconcile();
  ASSERT_THAT(ask("shop", first_), Succeeds());
  pass(kLifetime);
  EXPECT_THAT(ask("shop", second_), Fails(Fault::Forbidden, "the name shop is taken"));
  pass(kOneSweep);
  EXPECT_THAT(ask("shop", second_), Succeeds());
  EXPECT_THAT(ask("shop", first_), Fails(Fault::Forbidden, "the name shop is taken"));
}

TEST_F(JoinsInTime, AClaimThatHasHadATunnelNeverExpires) {
  start(Admission::Auto);
  reconcile();
  ASSERT_THAT(ask("shop", first_), Succeeds());
  await(nodes_->claims.noteTunnel(records_.find("shop")));
  pass(3 * kLifetime);
  EXPECT_THAT(ask("shop", second_), Fails(Fault::Forbidden, "the name shop is taken"));
}

TEST_F(JoinsInTime, TheTimeThatTheServerWasDownDoesNotCount) {
  start(Admission::Auto);
  ASSERT_THAT(ask("shop", first_), Succeeds());
  pass(3 * kLifetime);
  reconcile();
  pass(kLifetime);
  EXPECT_NE(records_.find("shop"), nullptr);
  pass(kOneSweep);
  EXPECT_EQ(records_.find("shop"), nullptr);
}

// No sweep sees what k3s has left, which is a password with no keys.
TEST_F(JoinsInTime, APasswordAloneIsAbandonedWhenAnotherMachineWantsItsName) {
  start(Admission::Auto);
  ASSERT_THAT(ask("shop", first_), Succeeds());
  const auto dropKeys = [](store::NodeRecord& record) -> Task<Result<>> {
    record.keys.clear();
    co_return {};
  };
  ASSERT_THAT(await(records_.update("shop", dropKeys)), Succeeds());
  pass(kLifetime);
  EXPECT_THAT(ask("shop", second_), Fails(Fault::Forbidden, "the name shop is taken"));
  pass(1s);
  EXPECT_THAT(ask("shop", second_), Succeeds());
}

TEST_F(JoinsInTime, AMachineThatHasStoppedAskingIsNotApprovedByItsNameAlone) {
  start(Admission::Manual);
  EXPECT_THAT(ask("shop", first_), AwaitsApproval());
  pass(kLifetime + 1s);
  EXPECT_THAT(await(nodes_->admin.approve("shop", {})),
              Fails(Fault::NotFound, "no machine is waiting"));
}

TEST_F(JoinsInTime, AnApprovalWaitsForItsMachine) {
  start(Admission::Manual);
  reconcile();
  EXPECT_THAT(ask("shop", first_), AwaitsApproval());
  EXPECT_EQ(await(nodes_->admin.approve("shop", {})).value(), first_.key.fingerprint());
  pass(3 * kLifetime);
  EXPECT_THAT(ask("shop", second_), AwaitsApproval());
  EXPECT_THAT(ask("shop", first_), Succeeds());
}

TEST_F(JoinsInTime, AfterAFloodAnApprovalMustNameItsKeyForALifetime) {
  start(Admission::Manual);
  for (size_t i = 0; i <= approval::WaitingRoom::kMostForOneName; ++i)
    EXPECT_THAT(ask("other", JoiningMachine()), AwaitsApproval());
  pass(kLifetime - 1s);
  EXPECT_THAT(ask("shop", first_), AwaitsApproval());
  EXPECT_THAT(await(nodes_->admin.approve("shop", {})), Fails(Fault::Conflict, "too full"));
  pass(1s);
  EXPECT_THAT(await(nodes_->admin.approve("shop", {})), Succeeds());
}

TEST_F(JoinsInTime, ARevokedNodeHoldsItsTokenUntilThatExpires) {
  start(Admission::Auto);
  const auth::TokenId token = createToken(1h);
  ASSERT_THAT(ask("shop", first_, token), Succeeds());
  ASSERT_THAT(await(nodes_->admin.revoke("shop", {})), Succeeds());
  pass(1h - 1s);
  EXPECT_THAT(ask("kiosk", second_, token), AwaitsApproval());
  EXPECT_THAT(ask("depot", JoiningMachine()), Succeeds());
  EXPECT_EQ(await(nodes_->gate.waitingFor("")).value().size(), 1);
  pass(1s);
  EXPECT_THAT(await(nodes_->gate.waitingFor("")).value(), testing::IsEmpty());
}

TEST_F(JoinsInTime, AHoldOutlastsItsNameButNotItsToken) {
  start(Admission::Auto);
  reconcile();
  const auth::TokenId token = createToken(2h);
  ASSERT_THAT(ask("shop", first_, token), Succeeds());
  ASSERT_THAT(await(nodes_->admin.revoke("shop", {})), Succeeds());
  ASSERT_THAT(await(nodes_->admin.replace("shop", {.isForAnyone = true})), Succeeds());
  ASSERT_THAT(ask("shop", second_), Succeeds());

  // The second machine's claim has expired, and the clock is trusted by now.
  pass(2h - 1min);
  ASSERT_NE(records_.find("shop"), nullptr);
  EXPECT_TRUE(records_.find("shop")->isVacant);
  EXPECT_THAT(ask("kiosk", first_, token), AwaitsApproval());
  pass(1min + kOneSweep);
  EXPECT_EQ(records_.find("shop"), nullptr);
}

TEST_F(JoinsInTime, AnExpiredTokenIsKeptForAnHour) {
  start(Admission::Auto);
  running_.spawn(tokens_.deleteExpired());
  createToken(10min);
  const auto count = [&] { return json::at(tokens_.list().value(), "/items").as_array().size(); };
  pass(69min);
  EXPECT_EQ(count(), 1);
  pass(2min);
  EXPECT_EQ(count(), 0);
}

}  // namespace
}  // namespace postern::join
