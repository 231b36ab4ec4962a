#include "store/record_repair.h"

#include "base/testing.h"

namespace postern::store {
namespace {

NodeRecord admittedAs(NodeRecord record, const std::string& hash, const std::string& key) {
  record.state = NodeState::Admitted;
  record.passwordHash = hash;
  record.addKey({"client-kubelet", key});
  return record;
}

TEST(RecordRepair, AnOldRevocationTakesOnlyTheMachineThatItWasFor) {
  const NodeRecord stolen = admittedAs({.name = "shop"}, "first", "key");
  NodeRecord revoked = stolen;
  revoked.reset(NodeState::Revoked, wallNow());
  EXPECT_TRUE(isRevokedBy(stolen, revoked));
  EXPECT_TRUE(isRevokedBy(admittedAs({.name = "shop"}, "salted anew", "key"), revoked));
  EXPECT_TRUE(isRevokedBy({.name = "shop", .passwordHash = "k3s's"}, revoked));

  NodeRecord replaced = revoked;
  replaced.reset(NodeState::Open, wallNow());
  EXPECT_FALSE(isRevokedBy(replaced, revoked));
  EXPECT_FALSE(isRevokedBy(admittedAs(replaced, "second", "other key"), revoked));
  EXPECT_FALSE(isRevokedBy(admittedAs(replaced, "second", "key"), revoked));
}

TEST(RecordRepair, DatesFromAFastClockComeBackAndOthersStay) {
  const WallTime now = wallNow();
  NodeRecord record{.name = "shop", .joined = now + 1min};
  record.reset(NodeState::Open, now + 1min);
  EXPECT_FALSE(isDatedAhead(record, now));

  record.reset(NodeState::Open, now + 8760h);
  ASSERT_TRUE(isDatedAhead(record, now));
  dateBack(record, now);
  EXPECT_EQ(record.certifiedAfter, now - 5min);
  EXPECT_EQ(record.joined, now + 1min);

  record.joined = now + 8760h;
  ASSERT_TRUE(isDatedAhead(record, now));
  dateBack(record, now);
  EXPECT_EQ(record.joined, now);

  record.revokedUntil = now + 8760h;
  ASSERT_TRUE(isDatedAhead(record, now));
  dateBack(record, now);
  EXPECT_EQ(record.revokedUntil, now);
  EXPECT_FALSE(isDatedAhead(record, now));
}

TEST(RecordRepair, ATokenFromAFastClockKeepsOnlyItsTtl) {
  const WallTime now = wallNow();
  const BootstrapToken fresh{.name = "abc123", .expires = now + 1h, .created = now};
  EXPECT_FALSE(isDatedAhead(fresh, now - 1min));
  EXPECT_FALSE(isDatedAhead(BootstrapToken{.expires = now + 8760h}, now));

  const BootstrapToken ahead{.name = "abc123", .expires = now + 8761h, .created = now + 8760h};
  BootstrapToken stored = BootstrapToken::decode(ahead.encode()).value();
  ASSERT_TRUE(isDatedAhead(stored, now));
  dateBack(stored, now);
  EXPECT_EQ(stored, fresh);
}

}  // namespace
}  // namespace postern::store
