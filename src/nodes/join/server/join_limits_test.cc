// Each limit on joining, past its end. Requests are started within one turn of the loop, so none
// can end before the last has begun.
#include <deque>

#include "base/crypto.h"
#include "base/encoding.h"
#include "net/network.h"
#include "net/testing.h"
#include "nodes/join/server/routes.h"

namespace postern::join {
namespace {

// Starts with the records that it is given, and holds each write until it is told to go on.
class SlowBackend final : public store::NodeBackend {
 public:
  Task<Result<std::optional<store::NodeRecord>>> get(std::string name) override {
    co_return stored.contains(name) ? std::optional(stored[name]) : std::nullopt;
  }
  Task<Result<uint64_t>> put(store::NodeRecord record) override {
    ++writes;
    co_await mayWrite.wait();
    ++record.version;
    stored[record.name] = record;
    co_return record.version;
  }
  Task<Result<>> remove(store::NodeRecord /*record*/) override { co_return {}; }
  Task<> follow(Observer observer) override {
    for (const auto& [name, record] : stored) observer.changed(name, record, record.version);
    observer.loaded();
    co_return;
  }

  std::map<std::string, store::NodeRecord> stored;
  Latch mayWrite;
  int writes = 0;
};

class JoinLimits : public StreamTest {
 protected:
  using Outcome = std::optional<Result<http::Response>>;

  void start(Admission admission, size_t nodes = 0, size_t quarantined = 0) {
    for (size_t i = 0; i < nodes; ++i) {
      store::NodeRecord record{fmt::format("old-{}", i), store::NodeState::Admitted, "hash"};
      record.version = 1;
      record.isQuarantined = i < quarantined;
      if (record.isQuarantined) record.addKey({"client-kubelet", "f00d"});
      backend_.stored.emplace(record.name, record);
    }
    await(records_.load());
    dispatcher_.markRecordsLoaded();
    dispatcher_.markReady();
    JoinContext context{records_, table_, passwords_, tokens_, clock_, issuer_, admission, 1h};
    context.mostNodes = 5000;
    nodes_.emplace(context, tunnels_, nullptr);
    routes_ = routes(*nodes_, dispatcher_, stockAgentSettings_, servers_, staticFiles_);
  }

  // Asks for a kubelet's certificate, with a bootstrapper's credential unless it is a recovery.
  Task<Result<http::Response>> ask(std::string node, std::string from, std::string password,
                                   bool isRecovery) {
    const auth::Peer peer{.address = {from, 1}};
    http::Request request{.method = "POST",
                          .headers = {{"k3s-node-name", node}, {"k3s-node-password", password}}};
    auth::Call call{request, {peer}};
    call.info.path =
        isRecovery ? "/postern/v1/recovery/client-kubelet" : "/v1-k3s/client-kubelet.crt";
    if (!isRecovery) {
      call.caller.proof = auth::Caller::Proof::BearerToken;
      call.caller.user = std::make_shared<auth::User>("site-" + from);
    }
    co_return co_await auth::findRoute(routes_, call)->handler(call);
  }

  // Starts so many, and gives the outcome of the last.
  Outcome& flood(size_t count, const std::string& from,
                 const std::string& password = toHex(randomBytes(16)), bool isRecovery = false) {
    for (size_t i = 0; i < count; ++i) {
      const std::string node = isRecovery ? "old-0" : fmt::format("new-{}", outcomes_.size());
      asking_.spawn(storeIn(outcomes_.emplace_back(), ask(node, from, password, isRecovery)));
    }
    return outcomes_.back();
  }

  // The first asker fills the pool, and a second still gets in. Gives the first one's last.
  const Outcome& expectShared(size_t limit, std::string_view what, const std::string& password,
                              bool isRecovery) {
    const Outcome& last = flood(limit, "192.0.2.1", password, isRecovery);
    EXPECT_FALSE(last.has_value());
    EXPECT_THAT(flood(1, "192.0.2.1", password, isRecovery).value(),
                Fails(Fault::Busy, fmt::format("limit of {} {}", limit, what)));
    EXPECT_FALSE(flood(1, "192.0.2.2", password, isRecovery).has_value());
    return last;
  }

  // Of eight that want the last place, one's write begins. It counts though its caller hangs up.
  void expectOnePlace(Fault fault, std::string_view cause) {
    flood(8, "192.0.2.1");
    awaitCondition([&] { return asking_.size() == 1; });
    asking_.cancelAll();
    const Outcome& late = flood(1, "192.0.2.2");
    await(asking_.untilEmpty());
    EXPECT_THAT(late.value(), Fails(fault, cause));
    EXPECT_EQ(backend_.writes, 1);
  }

  TemporaryFolder folder_;
  Network network_;
  routing::DialDispatcher dispatcher_{{}, network_};
  routing::RoutingTable table_{routing::Policy()};
  routing::TunnelRegistry tunnels_{"none has come"};
  std::unique_ptr<SlowBackend> ownedBackend_ = std::make_unique<SlowBackend>();
  SlowBackend& backend_ = *ownedBackend_;
  store::Records records_{std::move(ownedBackend_),
                          [this](const std::string& name, const store::SharedRecord& record) {
                            if (record->isQuarantined) table_.setRecord(name, record);
                          }};
  Passwords passwords_{{}, false};
  ClockCheck clock_{nullptr};
  TokenManager tokens_{store::openTokenFile(folder_ / "tokens").value(), passwords_,
                       table_.policy(), "pin", clock_};
  Published<Issuer> issuer_{
      {pki::Authority::create("server"), pki::Authority::create("client"), 1h, "k3s"}};
  std::optional<NodeLifecycle> nodes_;
  StockAgentSettings stockAgentSettings_;
  Published<Servers> servers_;
  StaticFiles staticFiles_{folder_ / "static"};
  std::vector<auth::Route> routes_;
  std::deque<Outcome> outcomes_;
  TaskSet asking_;
};

TEST_F(JoinLimits, JoinsUnderWayAre2048AndShared) {
  start(Admission::Auto);
  const Outcome& last =
      expectShared(2048, "joins under way", toHex(randomBytes(16)), /*isRecovery=*/false);
  awaitCondition([&] { return last.has_value(); });
  EXPECT_THAT(last.value(), Fails(Fault::Busy, "limit of 2048 joins under way"));
}

TEST_F(JoinLimits, RecoveriesAre64AndShared) {
  start(Admission::Auto, 1);
  expectShared(64, "recoveries", "any", /*isRecovery=*/true);
  // The one that lost its place may have been done by then, as its work is another thread's.
  await(asking_.untilEmpty());
  EXPECT_THAT(outcomes_.back().value(), Fails(Fault::Forbidden, "no node has that name"));
}

TEST_F(JoinLimits, CostlyHashesAre64AndSharedAndDelayNoCheapOne) {
  std::deque<std::optional<Result<std::string>>> hashes;
  TaskSet hashing;
  const auto hash = [&](const char* asker) -> auto& {
    hashing.spawn(storeIn(hashes.emplace_back(), passwords_.hash("weak", {asker})));
    return hashes.back();
  };
  for (int i = 0; i < 64; ++i) EXPECT_FALSE(hash("greedy").has_value());
  const auto refused = Fails(Fault::Busy, "limit of 64 costly password hashes");
  EXPECT_THAT(hash("greedy").value(), refused);
  EXPECT_FALSE(hash("other").has_value());
  EXPECT_THAT(await(passwords_.hash(toHex(randomBytes(16)), {"greedy"})), Succeeds());
  awaitCondition([&] { return hashes[63].has_value(); });
  EXPECT_THAT(hashes[63].value(), refused);
}

TEST_F(JoinLimits, JoinsUnderWayDoNotPassTheLimitOfNodes) {
  start(Admission::Auto, 4999);
  expectOnePlace(Fault::Forbidden, "limit of 5000 nodes");
}

TEST_F(JoinLimits, JoinsUnderWayDoNotPass1000InQuarantine) {
  start(Admission::Checks, 999, 999);
  expectOnePlace(Fault::Busy, "1000 nodes are in quarantine already");
}

}  // namespace
}  // namespace postern::join
