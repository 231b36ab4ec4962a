#include "tenant/sync/work_queue.h"

#include "net/testing.h"

namespace postern::tenant::sync {
namespace {

class WorkQueueTest : public StreamTest {
 protected:
  void start(WorkQueue::Work work) { tasks_.spawn(queue_.run(std::move(work), 4)); }

  const ObjectKey pod_{kPodType, {"default", "web"}};
  WorkQueue queue_;
  int looks_ = 0;
  Latch mayEnd_;
  TaskSet tasks_;
};

TEST_F(WorkQueueTest, WhatIsAddedDuringItsWorkIsDoneOnceMoreAndNotBeside) {
  start([this](ObjectKey) -> Task<Result<>> {
    ++looks_;
    co_await mayEnd_.wait();
    co_return {};
  });
  queue_.add(pod_);
  queue_.add(pod_);
  awaitCondition([&] { return looks_ > 0; });
  EXPECT_FALSE(queue_.isWaiting(pod_));
  queue_.add(pod_);
  queue_.add(pod_);
  queue_.add({kSecretType, pod_.name});
  awaitCondition([&] { return looks_ > 1; });
  EXPECT_EQ(looks_, 2);
  EXPECT_TRUE(queue_.isWaiting(pod_));
  mayEnd_.open();
  awaitCondition([&] { return json::number(queue_.describe(), "/running") == 0 && looks_ > 2; });
  EXPECT_EQ(looks_, 3);
}

TEST_F(WorkQueueTest, TheEndOfOneJobCanBeAwaited) {
  start([this](ObjectKey) -> Task<Result<>> {
    ++looks_;
    co_await mayEnd_.wait();
    co_return {};
  });
  queue_.add(pod_);
  awaitCondition([&] { return looks_ > 0; });
  std::vector<ObjectKey> ended;
  const auto await = [&](ObjectKey objectKey) -> Task<> {
    co_await queue_.untilNotRunning(objectKey);
    ended.push_back(objectKey);
  };
  const ObjectKey other{kSecretType, pod_.name};
  tasks_.spawn(await(pod_));
  tasks_.spawn(await(other));
  awaitCondition([&] { return !ended.empty(); });
  EXPECT_TRUE(ended == std::vector{other});
  mayEnd_.open();
  awaitCondition([&] { return ended.size() == 2; });
}

TEST_F(WorkQueueTest, AFailureIsShownAndTriedAgainEvenIfItThrew) {
  start([this](ObjectKey) -> Task<Result<>> {
    if (++looks_ == 1) throw std::runtime_error("broken");
    co_await mayEnd_.wait();
    co_return {};
  });
  queue_.add(pod_);
  awaitCondition([&] { return looks_ == 2; });
  EXPECT_EQ(json::text(queue_.describe(), "/failing/0/why"), "broken");
  mayEnd_.open();
  awaitCondition([&] { return json::items(queue_.describe(), "/failing").empty(); });
}

TEST_F(WorkQueueTest, TheEarlierOfTwoTimesCounts) {
  start([this](ObjectKey) -> Task<Result<>> {
    ++looks_;
    co_return {};
  });
  for (const Duration pause : {Duration(1h), Duration(1ms), Duration(2h)})
    queue_.addAfter(pod_, pause);
  awaitCondition([&] { return looks_ == 1; });
  EXPECT_EQ(json::number(queue_.describe(), "/delayed"), 0);
}

}  // namespace
}  // namespace postern::tenant::sync
