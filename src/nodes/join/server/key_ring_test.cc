#include "nodes/join/server/key_ring.h"

#include "base/encoding.h"
#include "net/testing.h"

namespace postern::join {
namespace {

class PodTokens : public StreamTest {
 protected:
  static constexpr WallTime kReopened{std::chrono::seconds(1'800'000'000)};

  PodTokens() { ring_.markLoaded(); }

  static std::string issuedAt(WallTime time) {
    std::string claims = toBase64(fmt::format(R"({{"iat":{}}})", time.time_since_epoch().count()));
    std::erase(claims, '=');
    return "e30." + claims + ".c2ln";
  }

  // By way of its stored form.
  void publish() {
    const auto stored = store::NodeRecord::decode("shop", record_.encode());
    ring_.set("shop", std::make_shared<store::NodeRecord>(stored.value()));
  }

  static bool isOpen(Latch& latch) {
    Task<> waiting = latch.wait();
    waiting.start();
    return waiting.done();
  }

  KeyRing ring_;
  store::NodeRecord record_{.name = "shop"};
};

TEST_F(PodTokens, FromBeforeTheEndOfARevocationNeverCountAgain) {
  const std::string old = issuedAt(kReopened);
  const std::string fresh = issuedAt(kReopened + 1s);
  record_.reset(store::NodeState::Revoked, kReopened - 1h);
  publish();
  EXPECT_THAT(ring_.checkNotRevoked("shop", fresh), Fails(Fault::Unauthenticated, "is revoked"));

  record_.reset(store::NodeState::Open, kReopened);
  record_.reset(store::NodeState::Open, kReopened + 1h);
  record_.vacate();
  publish();
  EXPECT_THAT(ring_.checkNotRevoked("shop", fresh), Succeeds());
  EXPECT_THAT(ring_.checkNotRevoked("till", old), Succeeds());
  for (const std::string& token : {old, std::string("opaque"), R"({"a":")" + fresh + R"("})"}) {
    EXPECT_THAT(ring_.checkNotRevoked("shop", token),
                Fails(Fault::Unauthenticated, "was revoked until"));
  }
}

TEST_F(PodTokens, OutlastAReplacementWithNoRevocation) {
  const auto revocation = ring_.revocationOf("shop");
  record_.reset(store::NodeState::Open, kReopened);
  publish();
  EXPECT_THAT(ring_.checkNotRevoked("shop", issuedAt(kReopened - 1h)), Succeeds());
  EXPECT_FALSE(isOpen(*revocation));
}

TEST_F(PodTokens, RequestsEndAtEachRevocationEvenOneThatIsHeardOfLate) {
  auto first = ring_.revocationOf("shop");
  const auto bystander = ring_.revocationOf("till");
  record_.reset(store::NodeState::Revoked, kReopened);
  publish();
  EXPECT_TRUE(isOpen(*first));

  record_.reset(store::NodeState::Open, kReopened);
  publish();
  const auto second = ring_.revocationOf("shop");
  first.reset();
  publish();
  EXPECT_FALSE(isOpen(*second));

  record_.reset(store::NodeState::Revoked, kReopened + 1h);
  record_.reset(store::NodeState::Open, kReopened + 1h);
  publish();
  EXPECT_TRUE(isOpen(*second));
  EXPECT_FALSE(isOpen(*bystander));
}

}  // namespace
}  // namespace postern::join
