#include "base/testing.h"
#include "kube/status.h"

namespace postern::kube {
namespace {

Cause causeOfAnswer(int status, std::string_view words) {
  const std::string body = json::serialize(json::Object{{"message", words}});
  return errorIn({.status = status}, body).within("asking").error().as(Fault::Broken).cause;
}

// In the words of 0.1.0, whose servers may be the ones that answer.
TEST(Causes, AreReadFromPosternsRefusals) {
  const std::string_view waiting = "node shop is waiting for an administrator, as it is new";
  EXPECT_EQ(causeOfAnswer(503, waiting), Cause::AwaitsApproval);
  EXPECT_EQ(causeOfAnswer(403, waiting), Cause::Other);
  EXPECT_EQ(causeOfAnswer(500, "nothing was changed: the disk is full"), Cause::NothingChanged);
  EXPECT_EQ(causeOfAnswer(
                401, "the client certificate is refused: it is not signed by this cluster's CA"),
            Cause::UnknownSigner);
  for (const char* words :
       {"node shop is revoked", "node shop was deleted",
        "the record of node shop does not list this certificate's key: it was replaced"}) {
    EXPECT_EQ(causeOfAnswer(401, words), Cause::NodeDismissed) << words;
  }
}

TEST(Causes, AreReadFromTheApiServersRefusals) {
  EXPECT_EQ(causeOfAnswer(400, "lookup shop: no such host"), Cause::UnusableNodeName);
  EXPECT_EQ(causeOfAnswer(400, "address not allowed"), Cause::UnusableNodeName);
  EXPECT_EQ(causeOfAnswer(400, "the lookup failed"), Cause::Other);
  EXPECT_EQ(causeOfAnswer(422, "data: Forbidden: field is immutable when `immutable` is set"),
            Cause::ImmutableField);
}

TEST(Causes, AnAnswerNeverSaysThatARetryIsSafe) {
  EXPECT_EQ(errorIn({.status = 429}, "").retry, Retry::Unsafe);
  EXPECT_EQ(errorIn({.status = 502}, "").retry, Retry::Unsafe);
}

}  // namespace
}  // namespace postern::kube
