#include "auth/credentials/token_id.h"

#include "base/testing.h"

namespace postern::auth {
namespace {

constexpr WallTime kNoon{std::chrono::seconds(1'800'014'400)};

TEST(TemporaryToken, LooksLikeABootstrapTokenAndCarriesItsEnd) {
  const auto login = BootstrapLogin::parse(temporaryToken("agent", kNoon + 59s).text());
  ASSERT_TRUE(login);
  EXPECT_EQ(endOfTemporaryToken(*login, "agent"), kNoon);
  EXPECT_EQ(TokenId::ofTemporaryToken("agent", login->id).expires(), kNoon);
}

TEST(TemporaryToken, CannotBeProlongedAndEndsWithTheAgentToken) {
  const BootstrapLogin login = temporaryToken("agent", kNoon);
  const BootstrapLogin prolonged{temporaryToken("agent", kNoon + 1min).id, login.secret};
  EXPECT_FALSE(endOfTemporaryToken(prolonged, "agent"));
  EXPECT_FALSE(endOfTemporaryToken(login, "rotated"));
  EXPECT_FALSE(endOfTemporaryToken(temporaryToken("", kNoon), ""));
}

TEST(TokenId, IsReadAsItWasWrittenAndHoldsNoSecret) {
  for (const TokenId& id : {TokenId::ofAgentToken("hunter2"), TokenId::ofServerToken("hunter2"),
                            TokenId::ofTemporaryToken("hunter2", "0abcde"),
                            TokenId::ofUser("system:bootstrap:abcdef"), TokenId::ofUser("a:b")}) {
    EXPECT_EQ(TokenId::parse(id.text()), id);
    EXPECT_FALSE(id.text().contains("hunter2"));
  }
  EXPECT_EQ(TokenId::ofUser("system:bootstrap:abcdef").text(), "bootstrap:abcdef");
  EXPECT_FALSE(TokenId::parse("agent"));
  EXPECT_FALSE(TokenId::parse("other:kind"));
}

}  // namespace
}  // namespace postern::auth
