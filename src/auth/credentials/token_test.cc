#include "auth/credentials/token.h"

#include "base/crypto.h"
#include "base/testing.h"
#include "net/pki/authority.h"

namespace postern::auth {
namespace {

std::string tokenWith(std::string_view login) {
  return "K10" + std::string(64, 'a') + std::string(login);
}

TEST(Token, SplitsAtTheFirstSeparators) {
  const Token token = Token::parse("\ufeff " + tokenWith("::node:se:cr::et") + "\r\n").value();
  EXPECT_EQ(token.user, "node");
  EXPECT_EQ(token.password, "se:cr::et");
  EXPECT_EQ(token.text(), tokenWith("::node:se:cr::et"));
}

TEST(Token, SaysWhatIsWrongAndRepeatsNothing) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"hunter2", "does not start with K10"},
      {tokenWith(""), "cut short"},
      {tokenWith("::node:"), "cut short"},
      {"K10::node:hunter2", "damaged CA hash"},
      {tokenWith("::node: hunter2"), "a space"},
      {"'" + tokenWith("::node:hunter2'"), "in quotes"},
      {tokenWith("::node:hunter2\u00a0"), "outside ASCII"},
      {std::string{'\xff', '\xfe', 'K', '\0'}, "UTF-16"},
      {"```\n" + tokenWith("::node:hunter2\n```"), "a code fence"},
      {tokenWith("::node:hunter2\n") + tokenWith("::node:hunter2"), "a second one"}};
  for (const auto& [text, cause] : cases) {
    ASSERT_THAT(Token::parse(text), Fails(Fault::Invalid, cause));
    EXPECT_FALSE(Token::parse(text).error().message.contains("hunter2"));
  }
}

TEST(PinnedBundle, OneCertificateIsPinnedByItsExactBytes) {
  const std::string pem = pki::Authority::create("ca").bundlePem() + "\n";
  EXPECT_EQ(PinnedBundle::of(pem).value().pin, sha256(pem));
}

TEST(PinnedBundle, ChainIsPinnedByItsRootWhichVouchesForNoStowaway) {
  const auto root = pki::Authority::create("root");
  const std::string chain =
      pki::toPem(root.issueWithNewKey({"below"}, pki::Usage::Server, 1h).chain) + root.bundlePem();
  const auto bundle = PinnedBundle::of(chain + pki::Authority::create("root").bundlePem()).value();
  EXPECT_EQ(bundle.pin, sha256(root.bundle().front().der()));
  EXPECT_EQ(pki::toPem(bundle.authorities), chain);
}

}  // namespace
}  // namespace postern::auth
