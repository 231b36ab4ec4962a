#include "store/deferral.h"

#include "async/fair_queue.h"
#include "net/testing.h"

namespace postern::store {
namespace {

class RecordsInCluster : public StreamTest {
 protected:
  // An API server that has no records, and says so only once it is let.
  Task<Result<http::Response>> answer(http::Request /*request*/) {
    ++asked_;
    co_await answering_.wait();
    co_return http::Response::of(404, "application/json", "{}");
  }

  Task<> read(std::string name) {
    if (co_await backend_->get(std::move(name))) ++answered_;
  }

  size_t asked_ = 0;
  size_t answered_ = 0;
  Latch answering_;
  kube::Api api_{std::bind_front(&RecordsInCluster::answer, this)};
  std::unique_ptr<NodeBackend> backend_ = openSecretsOrLeases(api_, "k3s", {});
};

TEST_F(RecordsInCluster, SixteenAreReadAtOnceAndOnePastTheQueueIsToldWhy) {
  constexpr size_t kTaken = 16 + FairQueue::kMostWaiting;
  TaskSet readers;
  for (size_t i = 0; i < kTaken; ++i) readers.spawn(read(fmt::format("shop-{}", i)));
  EXPECT_THAT(await(backend_->get("late")),
              Fails(Fault::Busy, "node records are under way: the queue is full"));
  EXPECT_EQ(asked_, 16);

  answering_.open();
  await(readers.untilEmpty());
  EXPECT_EQ(answered_, kTaken);
  EXPECT_THAT(await(backend_->get("late")), Succeeds());
}

}  // namespace
}  // namespace postern::store
