#include "auth/client_trust.h"

#include <string>
#include <tuple>

#include "async/manual_clock.h"
#include "base/testing.h"
#include "net/pki/authority.h"

namespace postern::auth {
namespace {

auto fieldsOf(const ClientCertificate& one) {
  return std::tie(one.user, one.groups, one.issuedTo, one.fingerprint, one.keyFingerprint,
                  one.issuerKeyId, one.notBefore, one.notAfter);
}

class ResumedPeer : public testing::Test {
 protected:
  ResumedPeer() {
    chain_.push_back(former_.crossSign(ca_.bundle().front()));
    ClientTrust{.users = pki::Trust(ca_.bundle())}.identify(first_, chain_);
  }

  Peer resumeTrusting(const pki::Chain& anchors) {
    Peer peer;
    ClientTrust{.users = pki::Trust(anchors)}.identifyResumed(peer,
                                                              ClientTrust::ticketNoteFor(first_));
    return peer;
  }

  pki::Authority former_ = pki::Authority::create("former");
  pki::Authority ca_ = pki::Authority::create("ca");
  pki::Chain chain_ = ca_.issueWithNewKey({.commonName = "system:node:a",
                                           .organizations = {"system:nodes"},
                                           .uris = {"urn:postern:node:a"}},
                                          pki::Usage::Client, 1h)
                          .chain;
  Peer first_;
};

TEST_F(ResumedPeer, IsWhoItWasAndKeepsItsWholeChain) {
  const Peer peer = resumeTrusting(ca_.bundle());
  ASSERT_NE(peer.certificate(), nullptr);
  EXPECT_EQ(fieldsOf(*peer.certificate()), fieldsOf(*first_.certificate()));
  EXPECT_EQ(pki::toPem(peer.chain.unpack().value()), pki::toPem(chain_));
}

TEST_F(ResumedPeer, IsJudgedByTheCasOfNow) {
  EXPECT_THAT(resumeTrusting(pki::Authority::create("other").bundle()).presented.value(),
              Fails(Fault::Unauthenticated, "not signed by this cluster's CA"));
  EXPECT_THAT(resumeTrusting(former_.bundle()).presented.value(), Succeeds());  // By the bridge.
}

TEST_F(ResumedPeer, IsRefusedOnceItsCertificateHasExpired) {
  ManualClock clock;
  clock.shiftDate(-24h);
  const auto expired = ca_.issueWithNewKey({"user"}, pki::Usage::Client, 1h).chain;
  first_.chain = pki::PackedChain(expired);
  first_.presented->value().verdict.until = expired.front().notAfter();
  clock.shiftDate(24h);
  EXPECT_THAT(resumeTrusting(ca_.bundle()).presented.value(),
              Fails(Fault::Unauthenticated, "it or its CA is"));
}

TEST_F(ResumedPeer, ItsVerdictLastsNoLongerThanItsCertificate) {
  EXPECT_EQ(first_.certificate()->verdict.until, chain_.front().notAfter());
  EXPECT_EQ(first_.certificate()->verdict.from, chain_.front().notBefore());
}

TEST_F(ResumedPeer, ANoteThatIsNotUnderstoodProvesNothing) {
  for (const char* note : {"", "1 2 3 ", "1 2 3 \x30\x03xyz"}) {
    Peer peer;
    ClientTrust{.users = pki::Trust(ca_.bundle())}.identifyResumed(peer, note);
    EXPECT_THAT(peer.presented.value(), Fails(Fault::Unauthenticated, "damaged"));
  }
}

}  // namespace
}  // namespace postern::auth
