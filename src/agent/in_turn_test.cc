#include "agent/in_turn.h"

#include "base/scope_exit.h"
#include "net/testing.h"

namespace postern::agent {
namespace {

using testing::ElementsAre;

class InTurn : public StreamTest {
 protected:
  enum class Does : uint8_t { Succeed, Fail, Hang, FailOnce };

  Result<> outcomeOf(std::vector<Does> servers, Duration pace) {
    servers_ = std::move(servers);
    return await(tryInTurn(servers_.size(), std::bind_front(&InTurn::attempt, this), pace));
  }

  Task<Result<>> attempt(size_t index) {
    started_.push_back(index);
    ++running_;
    const ScopeExit ended([this] { --running_; });
    co_await sleepFor(0s);
    const Does does = servers_[index];
    if (does == Does::Hang) co_await forever();
    if (does == Does::Succeed) co_return {};
    if (does == Does::FailOnce) servers_[index] = Does::Succeed;
    co_return fail(Fault::Unreachable, "server {} is down", index);
  }

  std::vector<Does> servers_;
  std::vector<size_t> started_;
  int running_ = 0;
};

TEST_F(InTurn, AFirstThatAnswersIsTheOnlyOneAsked) {
  EXPECT_THAT(outcomeOf({Does::Succeed, Does::Succeed}, 1h), Succeeds());
  EXPECT_THAT(started_, ElementsAre(0));
}

TEST_F(InTurn, AFailureStartsTheNextWithoutWaiting) {
  EXPECT_THAT(outcomeOf({Does::Fail, Does::Fail, Does::Succeed}, 1h), Succeeds());
  EXPECT_THAT(started_, ElementsAre(0, 1, 2));
}

TEST_F(InTurn, OneThatHangsIsPassedAndThenCancelled) {
  EXPECT_THAT(outcomeOf({Does::Hang, Does::Succeed}, 5ms), Succeeds());
  EXPECT_EQ(running_, 0);
}

TEST_F(InTurn, OneThatFailedIsAskedAgainWhileAnotherHangs) {
  EXPECT_THAT(outcomeOf({Does::FailOnce, Does::Hang}, 5ms), Succeeds());
  EXPECT_THAT(started_, ElementsAre(0, 1, 0));
}

TEST_F(InTurn, WhenAllFailTheFirstsErrorIsGiven) {
  EXPECT_THAT(outcomeOf({Does::Fail, Does::Fail}, 1h), Fails(Fault::Unreachable, "server 0"));
  EXPECT_THAT(started_, ElementsAre(0, 1));
}

}  // namespace
}  // namespace postern::agent
