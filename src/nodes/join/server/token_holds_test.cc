#include "nodes/join/server/token_holds.h"

#include "base/testing.h"

namespace postern::join {
namespace {

using auth::TokenId;

TEST(TokenHolds, LastWhileAnyRecordHasThem) {
  const TokenId agent = TokenId::ofAgentToken("first");
  const store::NodeRecord record{.heldTokens = {agent.text()}};
  TokenHolds holds;
  EXPECT_TRUE(holds.note("shop", &record));
  EXPECT_FALSE(holds.note("shop", &record));
  holds.note("till", &record);
  EXPECT_EQ(holds.causeOf(TokenId::ofAgentToken("rotated")), "");
  holds.note("shop", nullptr);
  EXPECT_EQ(holds.causeOf(agent), "till");
  holds.note("till", nullptr);
  EXPECT_EQ(holds.causeOf(agent), "");
  EXPECT_TRUE(holds.all().empty());
}

TEST(TokenHolds, OfTheAgentTokenCoverWhatIsDerivedFromItButNotTheOtherWayRound) {
  const TokenId agent = TokenId::ofAgentToken("secret");
  const TokenId today = TokenId::ofTemporaryToken("secret", "0aaaaa");
  const TokenId tomorrow = TokenId::ofTemporaryToken("secret", "0aaaab");
  store::NodeRecord record{.heldTokens = {today.text()}};
  TokenHolds holds;
  holds.note("shop", &record);
  EXPECT_EQ(holds.causeOf(today), "shop");
  EXPECT_EQ(holds.causeOf(tomorrow), "");
  EXPECT_EQ(holds.causeOf(agent), "");
  record.heldTokens = {agent.text()};
  holds.note("shop", &record);
  EXPECT_EQ(holds.causeOf(tomorrow), "shop");
}

TEST(TokenHolds, OutlastAResetAndAreStored) {
  store::NodeRecord record{.name = "shop", .joinTokens = {"agent:a"}, .heldTokens = {"agent:b"}};
  record.reset(store::NodeState::Open, wallNow());
  const auto stored = store::NodeRecord::decode("shop", record.encode());
  ASSERT_THAT(stored, Succeeds());
  EXPECT_THAT(stored->joinTokens, testing::ElementsAre("agent:a"));
  EXPECT_THAT(stored->heldTokens, testing::ElementsAre("agent:b"));
}

}  // namespace
}  // namespace postern::join
