#include "auth/review_cache.h"

#include "auth/authorizer.h"
#include "net/testing.h"

namespace postern::auth {
namespace {

class Reviews : public StreamTest {
 protected:
  Task<Result<Verdict>> get(std::string key) {
    return cache_.get(std::move(key), [] { return "asker"; }, [this] { return answer(); });
  }
  Task<Result<Verdict>> answer() {
    ++asked_;
    co_await mayAnswer_.wait();
    co_return answer_;
  }

  Latch mayAnswer_;
  int asked_ = 0;
  Result<Verdict> answer_ = Verdict{Decision::Allow};
  ReviewCache<Verdict>::Shared shared_{1h};
  ReviewCache<Verdict> cache_{shared_};
};

TEST_F(Reviews, OverlappingQuestionsAreAskedOnceThoughTheFirstAskerLeaves) {
  std::optional<Result<Verdict>> first;
  std::optional<Result<Verdict>> second;
  TaskSet leaving;
  TaskSet staying;
  leaving.spawn(storeIn(first, get("a")));
  staying.spawn(storeIn(second, get("a")));
  leaving.cancelAll();
  mayAnswer_.open();
  awaitCondition([&] { return second.has_value(); });
  EXPECT_TRUE(second.value().value().allows());
  EXPECT_TRUE(await(get("a")).value().allows());
  EXPECT_EQ(asked_, 1);
}

TEST_F(Reviews, LoopsShareTheSeatsAndTheAnswers) {
  ReviewCache<Verdict> other(shared_);
  const auto getElsewhere = [&](std::string key) {
    return other.get(std::move(key), [] { return "asker"; }, [this] { return answer(); });
  };
  std::vector<std::optional<Result<Verdict>>> answers(100);
  TaskSet asking;
  for (size_t i = 0; i < answers.size(); ++i) {
    const std::string key = std::to_string(i);
    asking.spawn(storeIn(answers[i], i % 2 == 0 ? get(key) : getElsewhere(key)));
  }
  EXPECT_EQ(asked_, 32);
  mayAnswer_.open();
  await(asking.untilEmpty());
  EXPECT_TRUE(await(getElsewhere("0")).value().allows());
  EXPECT_EQ(asked_, 100);
}

TEST_F(Reviews, QuestionThatNobodyWaitsForIsDropped) {
  std::optional<Result<Verdict>> unwanted;
  TaskSet().spawn(storeIn(unwanted, get("a")));
  mayAnswer_.open();
  EXPECT_TRUE(await(get("a")).value().allows());
  EXPECT_EQ(asked_, 2);
}

TEST_F(Reviews, FloodOfNewQuestionsDoesNotDelayARenewal) {
  ReviewCache<Verdict>::Shared shared(0s);
  ReviewCache<Verdict> cache(shared);
  const auto asker = [] { return "one"; };
  const auto atOnce = []() -> Task<Result<Verdict>> { co_return Verdict{Decision::Allow}; };
  EXPECT_THAT(await(cache.get("good", asker, atOnce)), Succeeds());
  std::vector<std::optional<Result<Verdict>>> junk(1000);
  TaskSet flood;
  for (size_t i = 0; i < junk.size(); ++i) {
    flood.spawn(storeIn(junk[i], cache.get(std::to_string(i), asker, [this] { return answer(); })));
  }
  EXPECT_THAT(await(cache.get("good", asker, atOnce)), Succeeds());
}

TEST_F(Reviews, LargeAnswersAreKeptByTheirBytes) {
  ReviewCache<SharedUser>::Shared shared(1h);
  ReviewCache<SharedUser> cache(shared);
  const auto user = std::make_shared<User>(User{.groups = {std::string(1 << 20, 'g')}});
  const auto ask = [&]() -> Task<Result<SharedUser>> { co_return user; };
  for (int i = 0; i < 100; ++i) {
    EXPECT_THAT(
        await(cache.get(std::to_string(i), [] { return "asker"; }, std::ref(ask))), Succeeds());
  }
  EXPECT_EQ(user.use_count() - 1, 31);
}

TEST_F(Reviews, NeitherAnErrorNorATentativeRefusalIsKept) {
  mayAnswer_.open();
  answer_ = fail(Fault::Unavailable, "down");
  EXPECT_THAT(await(get("a")), Fails(Fault::Unavailable, "down"));
  answer_ = Verdict{.tentative = true};
  EXPECT_FALSE(await(get("a")).value().allows());
  answer_ = Verdict{Decision::Allow};
  EXPECT_TRUE(await(get("a")).value().allows());
}

TEST_F(Reviews, FirstAuthorizerToDecideWinsAndAnErrorAllowsNothing) {
  const auto saying = [](Result<Verdict> verdict) -> Authorizer {
    return [verdict](const User&, const kube::RequestInfo&) -> Task<Result<Verdict>> {
      co_return verdict;
    };
  };
  const auto decide = [&](std::vector<Authorizer> all) {
    return await(unionOf(std::move(all))({}, {}));
  };
  const Authorizer broken = saying(fail(Fault::Unavailable, "down"));
  const Authorizer allow = saying(Verdict{Decision::Allow});
  EXPECT_TRUE(decide({broken, saying(Verdict()), allow}).value().allows());
  EXPECT_FALSE(decide({saying(Verdict{Decision::Deny}), allow}).value().allows());
  EXPECT_THAT(decide({broken, saying(Verdict())}), Fails(Fault::Unavailable, "down"));
  EXPECT_FALSE(decide({}).value().allows());
}

}  // namespace
}  // namespace postern::auth
