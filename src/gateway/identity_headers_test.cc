#include "gateway/identity_headers.h"

#include "base/testing.h"
#include "gateway/upstream.h"

namespace postern::gateway {
namespace {

using Proof = auth::Caller::Proof;
using testing::ElementsAre;

std::vector<std::string> forwarded(http::Headers headers, Proof proof) {
  const auth::Peer peer{
      {"192.0.2.7", 1},
      auth::ClientCertificate{.user = "ann", .groups = {"a", "b"}, .fingerprint = "f"}};
  http::Request request{.headers = std::move(headers)};
  forwardIdentity(request, {peer, proof});
  std::vector<std::string> lines;
  for (const http::Header& header : request.headers)
    lines.push_back(header.name + ": " + header.value);
  return lines;
}

TEST(Forwarding, CertificateReplacesEveryOtherIdentity) {
  EXPECT_THAT(
      forwarded({{"x-remote-group", "system:masters"},
                 {"authorization", "Bearer t"},
                 {"connection", "X-Remote-User, x-hop"},
                 {"x-hop", "1"},
                 {"impersonate-user", "bob"}},
                Proof::Certificate),
      ElementsAre("impersonate-user: bob", "x-forwarded-for: 192.0.2.7", "x-remote-user: ann",
                  "x-remote-group: a", "x-remote-group: b",
                  "x-remote-extra-authentication.kubernetes.io%2fcredential-id: X509SHA256=f"));
}

TEST(Forwarding, TokenPassesAndGainsNoIdentity) {
  EXPECT_THAT(
      forwarded(
          {{"authorization", "Bearer t"}, {"x-remote-user", "admin"}, {"x-forwarded-for", "a"}},
          Proof::BearerToken),
      ElementsAre("authorization: Bearer t", "x-forwarded-for: a, 192.0.2.7"));
}

TEST(Forwarding, UpgradeKeepsItsRepeatedHeadersInOrder) {
  EXPECT_THAT(
      forwarded({{"x-stream-protocol-version", "v4"},
                 {"x-stream-protocol-version", "v3"},
                 {"connection", "keep-alive, upgrade"},
                 {"upgrade", "SPDY/3.1"}},
                Proof::None),
      ElementsAre("x-stream-protocol-version: v4", "x-stream-protocol-version: v3",
                  "connection: Upgrade", "upgrade: SPDY/3.1", "x-forwarded-for: 192.0.2.7"));
}

TEST(Forwarding, UpgradeIsAnsweredOnlyByASwitchOrAnError) {
  EXPECT_THAT(vetResponse({.status = 200}, true), Fails(Fault::Unreachable, "status 200"));
  EXPECT_THAT(vetResponse({.status = 302}, true), Fails(Fault::Unreachable, "status 302"));
  EXPECT_EQ(vetResponse({.status = 403}, true).value().status, 403);
}

}  // namespace
}  // namespace postern::gateway
