#include "tunnel/ssh/known_hosts.h"

#include "base/file.h"
#include "base/testing.h"

namespace postern::tunnel::ssh {
namespace {

constexpr const char* kHostKey = "ssh-ed25519 AAAA";

Result<> verdictOf(std::string_view file, std::string_view host) {
  return KnownHost(file, hostPort(host)).check(kHostKey);
}

TEST(KnownHosts, AHostIsFoundAsOpenSshNamesIt) {
  const std::map<std::string_view, std::string_view> hosts{
      {"rack1", "rack1:22"},          {"other,RACK1", "rack1:22"},
      {"[rack1]:2222", "rack1:2222"}, {"[fd00::1]:23", "[fd00::1]:23"},
      {"10.0.?.*", "10.0.1.77:22"},   {"*,!rack2", "rack1:22"}};
  for (const auto& [names, host] : hosts) {
    const std::string file = fmt::format("# note\n \t\r\n{}\tssh-ed25519  AAAA note\r\n", names);
    EXPECT_THAT(verdictOf(file, host), Succeeds()) << names;
  }
  for (const char* names : {"rack", "[rack1]:2222", "*,!rack1", "[r]ack1", "#rack1",
                            "@cert-authority rack1", "|1|AAAA|AAAA"}) {
    EXPECT_THAT(verdictOf(fmt::format("{} {}", names, kHostKey), "rack1:22"),
                Fails(Fault::NotFound, "rack1 is unknown"))
        << names;
  }
}

TEST(KnownHosts, AChangedOrRevokedKeyIsNotTakenForAnUnknownOne) {
  EXPECT_THAT(verdictOf("rack1 ssh-rsa BBBB", "rack1:22"), Fails(Fault::Forbidden, "has changed"));
  EXPECT_THAT(verdictOf("rack1 ssh-ed25519 AAAA\n@revoked * ssh-ed25519 AAAA", "rack1:22"),
              Fails(Fault::Forbidden, "revoked key"));
}

TEST(KnownHosts, TheKindOfKeyThatIsKnownIsAskedForFirst) {
  EXPECT_THAT(KnownHost("rack1 ssh-rsa BBBB", hostPort("rack1:22")).algorithms(),
              testing::StartsWith("rsa-sha2-512,rsa-sha2-256,ssh-ed25519,"));
}

TEST(KnownHosts, FirstUseAddsALineAndNeverReplacesOne) {
  const TemporaryFolder folder;
  const std::string file = folder / "known_hosts";
  ASSERT_THAT(writeFile(file, "old ssh-rsa BBBB"), Succeeds());
  EXPECT_THAT(KnownHost::trustFirstKey(file, hostPort("new:23"), kHostKey), Succeeds());
  EXPECT_THAT(KnownHost::trustFirstKey(file, hostPort("new:23"), kHostKey), Succeeds());
  EXPECT_THAT(KnownHost::trustFirstKey(file, hostPort("old:22"), kHostKey),
              Fails(Fault::Forbidden, "has changed"));
  EXPECT_EQ(readFile(file), "old ssh-rsa BBBB\n[new]:23 ssh-ed25519 AAAA\n");
}

}  // namespace
}  // namespace postern::tunnel::ssh
