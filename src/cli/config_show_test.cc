#include "cli/config_show.h"

#include "base/testing.h"

namespace postern::cli {
namespace {

TEST(WithoutSecrets, KeepsOnlyTheFingerprintOfASuggestedCommand) {
  const std::string digits(64, 'a');
  const std::string command = "run `postern node approve shop --fingerprint " + digits + "`";
  EXPECT_EQ(withoutSecrets("token " + digits + ": " + command), "token [hidden]: " + command);
  EXPECT_EQ(withoutSecrets("unknown: --fingerprint " + digits), "unknown: --fingerprint [hidden]");
  EXPECT_EQ(withoutSecrets("bad: `" + digits + "`"), "bad: `[hidden]`");
}

}  // namespace
}  // namespace postern::cli
