#include "auth/password.h"

#include "base/crypto.h"
#include "base/testing.h"

namespace postern::auth {
namespace {

TEST(Password, VerifiesAHashOfK3s) {
  const std::string hash =
      "$1:0001020304050607:15:8:1:odM8mXOAHikTB2q/wldVA+yV7sZb43wkmCwQSgml9PJZ7UXEDTxgxOfStXyzQ/"
      "pe8heI2fnMSCOx2XktlwTblA";
  EXPECT_EQ(verifyPassword("password", hash), true);
  EXPECT_EQ(verifyPassword("Password", hash), false);
}

TEST(Password, OnlyAnUnguessableOneGetsACheapHash) {
  const std::string secret = randomSecret();
  const std::string hash = hashPassword(secret).value();
  EXPECT_THAT(hash, testing::HasSubstr(":4:8:1:"));
  EXPECT_EQ(verifyPassword(secret, hash), true);
  EXPECT_THAT(hashPassword("hunter2").value(), testing::HasSubstr(":15:8:1:"));
}

TEST(Password, DamagedOrRuinousHashIsAnErrorAndNeverAMatch) {
  EXPECT_THAT(verifyPassword("", ""), Fails(Fault::Internal, "damaged"));
  EXPECT_THAT(verifyPassword("a", "$1:00:4:8:1:AA"), Fails(Fault::Internal, "damaged"));
  EXPECT_THAT(verifyPassword("a", "$1:00:20:8:1:" + std::string(86, 'A')),
              Fails(Fault::Internal, "cost"));
}

}  // namespace
}  // namespace postern::auth
