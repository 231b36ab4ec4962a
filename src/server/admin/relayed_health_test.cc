#include "server/admin/relayed_health.h"

#include <gtest/gtest.h>

#include "async/manual_clock.h"
#include "async/testing.h"

namespace postern::admin {
namespace {

class RelayedHealthTest : public LoopTest {
 protected:
  Task<Result<http::Response>> answerAs(std::string server, http::Request /*request*/) {
    ++calls_[server];
    if (server == "silent") {
      co_await sleepFor(1h);
    } else if (server == "old") {
      co_return http::Response::of(404, "text/plain", "no such route");
    }
    co_return http::Response::of(
        200, "application/json",
        R"({"items":[{"streams":3,"roundTripMicroseconds":9000000000000000000},{"streams":4}]})");
  }
  Task<> askInto(RelayedHealth::ByNode& found) {
    RelayedHealth::NodesByServer wanted{
        {"well", {"a"}}, {"silent", {"b"}}, {"old", {"c"}}, {"gone", {"d"}}};
    found = co_await health_.of(std::move(wanted));
  }
  RelayedHealth::ByNode askFor(Duration time) {
    RelayedHealth::ByNode found;
    TaskSet asking;
    asking.spawn(askInto(found));
    await(clock_.advance(time));
    EXPECT_EQ(asking.size(), 0);
    return found;
  }

  ManualClock clock_;
  std::map<std::string, int> calls_;
  RelayedHealth health_{[this](const std::string& server) -> std::optional<kube::Api> {
    if (server == "gone") return std::nullopt;
    return kube::Api(std::bind_front(&RelayedHealthTest::answerAs, this, server));
  }};
};

TEST_F(RelayedHealthTest, AServerThatFailsIsLeftOutAndNotWaitedForAgainSoon) {
  const RelayedHealth::ByNode found = askFor(RelayedHealth::kTimeToAnswer + 1ms);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found.at("a").streams, 3);
  EXPECT_EQ(found.at("a").roundTrip, 1h);

  EXPECT_EQ(askFor(1ms).size(), 1);
  EXPECT_EQ(calls_, (std::map<std::string, int>{{"well", 2}, {"silent", 1}, {"old", 1}}));

  await(clock_.advance(RelayedHealth::kPauseAfterFailure));
  askFor(1s);
  EXPECT_EQ(calls_, (std::map<std::string, int>{{"well", 3}, {"silent", 2}, {"old", 2}}));
}

}  // namespace
}  // namespace postern::admin
