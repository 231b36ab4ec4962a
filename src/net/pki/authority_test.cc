#include "net/pki/authority.h"

#include "base/file.h"
#include "base/testing.h"

namespace postern::pki {
namespace {

TEST(Authority, IssuesExactlyTheSubjectItIsGiven) {
  const Subject subject{.commonName = "system:node:" + std::string(100, 'n'),
                        .organizations = {"system:nodes", "other"},
                        .dnsNames = {"a,DNS:kubernetes"},
                        .addresses = {ip("10.0.0.1"), ip("fd00::1")},
                        .uris = {"urn:postern:node:n"}};
  const auto issued = Authority::create("ca").issueWithNewKey(subject, Usage::Client, 24h);
  const Certificate leaf = parseChain(toPem(issued.chain)).value().front();
  EXPECT_EQ(leaf.subject(), subject);
  EXPECT_FALSE(leaf.isAuthority());
  EXPECT_TRUE(leaf.belongsTo(issued.key));
}

TEST(Authority, BackdatesAndNeverOutlastsItself) {
  const Authority ca = Authority::create("ca");
  const Certificate leaf = ca.issueWithNewKey({"a"}, Usage::Client, 50 * 8760h).chain.front();
  EXPECT_LE(leaf.notBefore(), wallNow() - 1h);
  EXPECT_EQ(leaf.notAfter(), ca.bundle().front().notAfter());
  EXPECT_FALSE(ca.issueWithNewKey({"a"}, Usage::Client, 1min).chain.front().wantsRenewal());
}

TEST(Authority, IsValidLongBeforeItWasMadeAndYetNotDue) {
  const Certificate root = Authority::create("ca").bundle().front();
  EXPECT_LT(root.notBefore(), wallNow() - 20 * 8760h);
  EXPECT_FALSE(root.wantsRenewal());
}

TEST(Authority, NeverServesAKeyThatSharesItsFile) {
  const TemporaryFolder folder;
  const Credential made = Authority::create("ca").credential();
  ASSERT_THAT(made.save(folder / "ca"), Succeeds());
  ASSERT_THAT(writeFile(folder / "ca.crt", toPem(made.chain) + made.key.privatePem()), Succeeds());
  EXPECT_EQ(Authority::load(folder / "ca").value().bundlePem(), toPem(made.chain));
}

TEST(Trust, RefusesAnotherCaAnotherUseAndAnotherTime) {
  const Authority ca = Authority::create("ca");
  const Trust trust(ca.bundle());
  const auto chainOf = [](const Authority& issuer, Usage usage, Duration lifetime) {
    return issuer.issueWithNewKey({"a"}, usage, lifetime).chain;
  };
  EXPECT_THAT(trust.verify(chainOf(ca, Usage::Client, 1h), Usage::Client), Succeeds());
  EXPECT_THAT(trust.verify(chainOf(Authority::create("ca"), Usage::Client, 1h), Usage::Client),
              Fails(Fault::Unauthenticated, "not signed by this cluster's CA"));
  EXPECT_THAT(trust.verify(chainOf(ca, Usage::Server, 1h), Usage::Client),
              Fails(Fault::Unauthenticated, "purpose"));
  EXPECT_THAT(trust.verify(chainOf(ca, Usage::Client, -1h), Usage::Client),
              Fails(Fault::Unavailable, "the clock here says"));
}

TEST(SigningRequest, MustBeSignedByItsOwnKey) {
  std::string request = Key::generate().signingRequest();
  EXPECT_THAT(Key::fromSigningRequest(request), Succeeds());
  request.back() ^= 1;
  EXPECT_THAT(Key::fromSigningRequest(request), Fails(Fault::Invalid, "not signed by its own key"));
  EXPECT_THAT(Key::fromSigningRequest(""), Fails(Fault::Invalid, "not a DER"));
}

}  // namespace
}  // namespace postern::pki
