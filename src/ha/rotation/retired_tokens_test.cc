#include "ha/rotation/retired_tokens.h"

#include "base/testing.h"

namespace postern::rotation {
namespace {

TEST(RetiredTokens, OnlyATokenThatWasEndedIsReplaced) {
  RetiredTokens retired;
  retired.noteChange({"leaked", "server"}, {"new", "server"});
  const auth::JoinPasswords restored = retired.replacedIn({"leaked", "server"});
  EXPECT_EQ(restored.agent.size(), 32);
  EXPECT_EQ(restored.server, "server");
  EXPECT_EQ(retired.replacedIn({"new", "server"}).agent, "new");

  retired.noteChange({"new", "server"}, {"leaked", "server"});
  EXPECT_EQ(retired.replacedIn({"leaked", "server"}).agent, "leaked");
}

TEST(RetiredTokens, TheOldestAreForgottenPastTheLimit) {
  RetiredTokens retired;
  for (size_t i = 0; i <= RetiredTokens::kMost; ++i)
    retired.noteChange({std::to_string(i), "server"}, {std::to_string(i + 1), "server"});
  EXPECT_EQ(retired.digests.size(), RetiredTokens::kMost);
  EXPECT_NE(retired.replacedIn({"1", "server"}).agent, "1");
}

}  // namespace
}  // namespace postern::rotation
