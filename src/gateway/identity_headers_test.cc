#include "gateway/identity_headers.h"

#include "base/testing.h"
#include "gateway/forwarder.h"

namespace postern::gateway {
namespace {

using testing::ElementsAre;

// From ann, who impersonates bob if a mode is given.
std::vector<std::string> forwarded(http::Headers headers, std::optional<Forwarding> mode) {
  const auth::Peer peer{{"192.0.2.7", 1}};
  http::Request request{.headers = std::move(headers)};
  auth::Call call{request, {peer}};
  call.caller.user = std::make_shared<auth::User>(
      auth::User{.name = "ann", .uid = "7", .groups = {"a"}, .extra = {{"x.io/Key", {"v"}}}});
  call.impersonation = std::make_unique<auth::Impersonation>(
      auth::User{.name = "bob"}, auth::User{.name = "bob", .groups = {"implied"}});
  dropCredentials(request, peer);
  if (mode) addIdentity(request.headers, call, *mode);
  std::vector<std::string> lines;
  for (const http::Header header : request.headers) {
    lines.push_back(fmt::format("{}: {}", header.name, header.value));
  }
  return lines;
}

const http::Headers kClaims{{"x-remote-group", "system:masters"},
                            {"authorization", "Bearer t"},
                            {"connection", "X-Remote-User, Impersonate-User, x-hop"},
                            {"x-hop", "1"},
                            {"impersonate-group", "unchecked"}};

TEST(Forwarding, FrontProxyNamesTheCallerAndWhomItAskedToBe) {
  EXPECT_THAT(
      forwarded(kClaims, Forwarding::FrontProxy),
      ElementsAre("x-forwarded-for: 192.0.2.7", "x-remote-user: ann", "x-remote-uid: 7",
                  "x-remote-group: a", "x-remote-extra-x.io%2f%4bey: v", "impersonate-user: bob"));
}

TEST(Forwarding, ImpersonationNamesOnlyWhomTheRequestActsAs) {
  EXPECT_THAT(forwarded(kClaims, Forwarding::Impersonation),
              ElementsAre("x-forwarded-for: 192.0.2.7", "impersonate-user: bob",
                          "impersonate-group: implied"));
}

TEST(Forwarding, CallerWhomNoHeaderCanNameKeepsItsTokenAndNothingElse) {
  const auth::Peer peer{{"192.0.2.7", 1}};
  http::Request request{.headers = kClaims};
  auth::Call call{request, {peer}};
  call.impersonation = std::make_unique<auth::Impersonation>(auth::User{.name = "bob"});
  ASSERT_THAT(keepCallersToken(request, call), Succeeds());
  EXPECT_EQ(request.headers.size(), 3);
  EXPECT_EQ(request.headers.get("authorization"), "Bearer t");
  EXPECT_EQ(request.headers.get("impersonate-user"), "bob");

  request.headers = {};
  EXPECT_THAT(keepCallersToken(request, call), Fails(Fault::Unauthenticated, "outer space"));
}

TEST(Forwarding, UpgradeKeepsItsRepeatedHeadersInOrder) {
  EXPECT_THAT(
      forwarded({{"x-stream-protocol-version", "v4"},
                 {"x-forwarded-for", "a"},
                 {"x-stream-protocol-version", "v3"},
                 {"connection", "keep-alive, upgrade"},
                 {"upgrade", "SPDY/3.1"}},
                std::nullopt),
      ElementsAre("x-stream-protocol-version: v4", "x-stream-protocol-version: v3",
                  "connection: Upgrade", "upgrade: SPDY/3.1", "x-forwarded-for: a, 192.0.2.7"));
}

TEST(Forwarding, UpgradeIsAnsweredOnlyByASwitchOrAnError) {
  EXPECT_THAT(vetResponse({.status = 200}, true), Fails(Fault::Unreachable, "status 200"));
  EXPECT_THAT(vetResponse({.status = 302}, true), Fails(Fault::Unreachable, "status 302"));
  EXPECT_EQ(vetResponse({.status = 403}, true).value().status, 403);
}

}  // namespace
}  // namespace postern::gateway
