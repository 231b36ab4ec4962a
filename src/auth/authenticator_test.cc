// The order of the authenticators, and what each route takes.
#include "auth/authenticator.h"

#include "async/testing.h"
#include "base/encoding.h"

namespace postern::auth {
namespace {

constexpr std::string_view kSomeBootstrapToken = "abcdef.0123456789abcdef";

// An API server that knows the one token "good".
Task<Result<http::Response>> reviewOnlyGood(http::Request request) {
  CO_TRY_ASSIGN(const std::string body, co_await http::readBody(request.body, http::kSmallMessage));
  co_return http::Response::of(
      200, "application/json",
      body.contains(R"("good")")
          ? R"({"status": {"authenticated": true, "user": {"username": "bearer"}}})"
          : "{}");
}

Task<Result<>> refuseAnyBootstrapToken(BootstrapLogin /*login*/) {
  co_return fail(Fault::Unauthenticated, "no such bootstrap token");
}

class Authenticators : public LoopTest {
 protected:
  using Proof = Caller::Proof;

  static std::string basic(const std::string& password) {
    return "Basic " + toBase64("node:" + password);
  }

  void showCertificate(const std::string& user, Duration left) {
    const WallTime end = wallNow() + std::chrono::floor<std::chrono::seconds>(left);
    peer_.presented.emplace(ClientCertificate{.user = user, .notAfter = end});
    peer_.certificateUser = nullptr;
  }

  Result<Proof> proofOf(Access access, const std::string& authorization = {}) {
    http::Request request{.headers = {{"x-remote-user", "named"}}};
    if (!authorization.empty()) request.headers.add("authorization", authorization);
    Call call{request, {peer_}};
    TRY(await(authenticator_.authenticate(call, access)));
    return call.caller.proof;
  }

  Peer peer_;
  Reviewer::Shared reviews_{1min};
  Reviewer reviewer_{reviewOnlyGood, reviews_};
  Authenticator authenticator_{{.joinPasswords = {"agent", "server"},
                                .checkBootstrapToken = refuseAnyBootstrapToken,
                                .agents = {.users = {"listed"}},
                                .reviewer = &reviewer_,
                                .allowsAnonymous = true}};
};

TEST_F(Authenticators, TheFirstGoodCredentialDecides) {
  EXPECT_EQ(proofOf(Access::ApiServer).value(), Proof::None);
  EXPECT_EQ(proofOf(Access::ApiServer, "Bearer good").value(), Proof::BearerToken);
  showCertificate("alice", 1h);
  EXPECT_EQ(proofOf(Access::ApiServer, "Bearer good").value(), Proof::Certificate);
  peer_.frontProxyUntil = wallNow() + 1h;
  EXPECT_EQ(proofOf(Access::ApiServer, basic("wrong")).value(), Proof::FrontProxy);
  EXPECT_EQ(proofOf(Access::ApiServer, basic("agent")).value(), Proof::JoinToken);
  peer_.isEgressSocket = true;
  EXPECT_EQ(proofOf(Access::ApiServer, basic("agent")).value(), Proof::EgressSocket);
}

TEST_F(Authenticators, ABadCredentialIsNeverAnAnonymousCaller) {
  EXPECT_THAT(proofOf(Access::ApiServer, "Bearer bad"),
              Fails(Fault::Unauthenticated, "Unauthorized"));
  showCertificate("alice", -1h);
  EXPECT_THAT(proofOf(Access::ApiServer), Fails(Fault::Unauthenticated, "expired"));
  EXPECT_THAT(proofOf(Access::Joiner, basic("wrong")),
              Fails(Fault::Unauthenticated, "the token is wrong or cut short"));
  EXPECT_EQ(proofOf(Access::ApiServer, "Bearer good").value(), Proof::BearerToken);
}

TEST_F(Authenticators, OnlyPosternJudgesABootstrapTokenThatJoins) {
  const std::string bearer = fmt::format("Bearer {}", kSomeBootstrapToken);
  EXPECT_THAT(proofOf(Access::Joiner, bearer),
              Fails(Fault::Unauthenticated, "no such bootstrap token"));
  EXPECT_THAT(proofOf(Access::ApiServer, bearer), Fails(Fault::Unauthenticated, "Unauthorized"));
}

TEST_F(Authenticators, SomeCredentialsCountOnlyOnTheirOwnRoutes) {
  EXPECT_EQ(proofOf(Access::ServerToken, basic("server")).value(), Proof::ServerToken);
  EXPECT_EQ(proofOf(Access::ServerToken, basic("agent")).value(), Proof::JoinToken);
  EXPECT_EQ(proofOf(Access::Joiner, basic("server")).value(), Proof::JoinToken);

  showCertificate("listed", 1h);
  EXPECT_EQ(proofOf(Access::KonnectivityAgent).value(), Proof::KonnectivityAgent);
  EXPECT_EQ(proofOf(Access::KonnectivityAgent, "Bearer bad").value(), Proof::KonnectivityAgent);
  EXPECT_EQ(proofOf(Access::ApiServer).value(), Proof::Certificate);
  showCertificate("alice", 1h);
  EXPECT_EQ(proofOf(Access::KonnectivityAgent).value(), Proof::Certificate);
  EXPECT_THAT(proofOf(Access::ServerToken, basic("wrong")),
              Fails(Fault::Unauthenticated, "has been rotated"));

  EXPECT_EQ(proofOf(Access::Peer).value(), Proof::Certificate);
  peer_.serverUntil = wallNow() + 1h;
  EXPECT_EQ(proofOf(Access::Peer).value(), Proof::Peer);
  EXPECT_EQ(proofOf(Access::ApiServer).value(), Proof::Certificate);
}

}  // namespace
}  // namespace postern::auth
