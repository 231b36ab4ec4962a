#include "auth/credentials/identity.h"

#include "base/testing.h"
#include "net/pki/authority.h"

namespace postern::auth {
namespace {

Result<ClientCertificate> identify(const pki::Subject& subject) {
  const auto ca = pki::Authority::create("ca");
  return ClientCertificate::verify(ca.issueWithNewKey(subject, pki::Usage::Client, 1h).chain,
                                   pki::Trust(ca.bundle()));
}

TEST(ClientCertificate, IsAKubeletsOnlyWithBothTheNameAndTheGroup) {
  EXPECT_EQ(identify({"system:node:a", {"system:nodes"}}).value().kubeletOf(), "a");
  EXPECT_EQ(identify({"system:node:a"}).value().kubeletOf(), "");
  EXPECT_EQ(identify({"a", {"system:nodes"}}).value().kubeletOf(), "");
}

TEST(ClientCertificate, OfKubeProxyBelongsToItsNode) {
  const auto proxy = identify({.commonName = "system:kube-proxy", .uris = {"urn:postern:node:a"}});
  EXPECT_EQ(proxy.value().owner(), "a");
  EXPECT_EQ(proxy.value().kubeletOf(), "");
}

TEST(ClientCertificate, IsRefusedIfAHeaderWouldChangeItsMeaning) {
  for (const pki::Subject& subject : std::vector<pki::Subject>{
           {"a\r\nX-Remote-Group: system:masters"}, {"admin "}, {"a", {" system:masters"}}}) {
    EXPECT_THAT(identify(subject), Fails(Fault::Unauthenticated, "its subject"));
  }
}

}  // namespace
}  // namespace postern::auth
