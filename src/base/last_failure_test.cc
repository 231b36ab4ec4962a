#include "base/last_failure.h"

#include "base/testing.h"

namespace postern {
namespace {

TEST(LastFailure, IsNewWhenTheCauseChangesOrComesBackAfterASuccess) {
  const Result<> refused = fail(Fault::Unreachable, "refused");
  LastFailure failure;
  EXPECT_TRUE(failure.isNew(refused));
  EXPECT_FALSE(failure.isNew(refused));
  EXPECT_TRUE(failure.isNew("timed out"));
  EXPECT_EQ(failure.cause(), "timed out");

  EXPECT_FALSE(failure.isNew(Result<int>(1)));
  EXPECT_TRUE(failure.isNew("timed out"));
}

}  // namespace
}  // namespace postern
