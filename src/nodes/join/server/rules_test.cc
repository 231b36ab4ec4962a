#include "nodes/join/server/rules.h"

#include "base/testing.h"

namespace postern::join {
namespace {

using store::NodeRecord;
using store::NodeState;

auth::ClientCertificate signedByCluster(std::string key, WallTime notBefore) {
  return {.user = "system:node:shop",
          .groups = {"system:nodes"},
          .keyFingerprint = std::move(key),
          .notBefore = notBefore};
}

auth::ClientCertificate issuedByPostern(std::string key) {
  auth::ClientCertificate certificate = signedByCluster(std::move(key), wallNow());
  certificate.issuedTo = "shop";
  return certificate;
}

TEST(CertificateStatus, WithNoRecordOnlyTheClustersOwnCertificatesCount) {
  EXPECT_EQ(judge(signedByCluster("k", wallNow()), nullptr), CertificateStatus::Unrecorded);
  EXPECT_THAT(judge(issuedByPostern("k"), nullptr), Fails(Fault::Unauthenticated, "no record"));
}

TEST(CertificateStatus, JoinedNodeHasOnlyItsListedKeysWhoeverSignsOthers) {
  const NodeRecord record{.name = "shop", .keys = {{"client-kubelet", "k"}}};
  EXPECT_EQ(judge(issuedByPostern("k"), &record), CertificateStatus::Listed);
  EXPECT_THAT(judge(issuedByPostern("other"), &record),
              Fails(Fault::Unauthenticated, "does not list"));
  EXPECT_THAT(judge(signedByCluster("other", wallNow()), &record),
              Fails(Fault::Unauthenticated, "does not list"));
}

TEST(CertificateStatus, AdoptedNodeFollowsRenewalsAndNeverGoesBack) {
  const WallTime now = wallNow();
  NodeRecord record{.name = "shop"};
  followKubelet(record, signedByCluster("first", now));
  EXPECT_FALSE(judge(signedByCluster("last year's", now - 8760h), &record));
  for (const char* key : {"second", "third"}) {
    EXPECT_EQ(judge(signedByCluster(key, now), &record), CertificateStatus::Renewed);
    followKubelet(record, signedByCluster(key, now));
  }
  EXPECT_EQ(judge(signedByCluster("second", now), &record), CertificateStatus::Listed);
  EXPECT_FALSE(judge(signedByCluster("first", now), &record));
}

TEST(CertificateStatus, RevocationEndsEveryKeyAndReplacementBringsNoneBack) {
  const WallTime now = wallNow();
  NodeRecord record{.name = "shop", .passwordHash = "hash"};
  followKubelet(record, signedByCluster("stolen", now));
  record.reset(NodeState::Revoked, now);
  EXPECT_EQ(record.passwordHash, "");
  EXPECT_THAT(judge(signedByCluster("stolen", now), &record),
              Fails(Fault::Unauthenticated, "revoked"));
  EXPECT_THAT(judge(signedByCluster("new", now + 1h), &record),
              Fails(Fault::Unauthenticated, "revoked"));

  record.reset(NodeState::Open, now);
  EXPECT_FALSE(judge(signedByCluster("stolen", now), &record));
  EXPECT_FALSE(judge(signedByCluster("hoarded", now - 5min), &record));
  EXPECT_EQ(judge(signedByCluster("new", now), &record), CertificateStatus::Unrecorded);
}

}  // namespace
}  // namespace postern::join
