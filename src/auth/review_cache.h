#pragma once

#include <functional>
#include <unordered_map>

#include "base/expiring_cache.h"
#include "base/metrics.h"
#include "io/concurrency.h"
#include "io/fair_queue.h"

namespace postern::auth {

// One loop's answers from the API server to one kind of question. Identical questions that overlap
// are asked once, an error is never kept, and no one asker can keep the others waiting.
template <typename Answer>
class ReviewCache {
 public:
  static constexpr size_t kCapacity = 16'384;
  static constexpr size_t kMostUnderWay = 64;
  static constexpr Duration kPatience = 10s;

  explicit ReviewCache(Duration lifetime) : answers_(kCapacity, lifetime) {}

  // `ask` gives the task that asks, which must own what it uses: it goes on for the others if the
  // caller who began it leaves.
  template <typename Ask>
  Task<Result<Answer>> get(std::string key, std::string_view asker, Ask ask) {
    if (const Answer* known = answers_.find(key, Clock::now())) {
      ++fromCache_;
      co_return *known;
    }
    std::shared_ptr<Pending> pending = pending_[key];
    if (pending) {
      ++shared_;
    } else {
      pending = pending_[key] = std::make_shared<Pending>();
      reviews_.spawn(review(std::move(key), std::string(asker), ask()));
    }
    co_await pending->answered.wait();
    co_return pending->answer;
  }

  void report(metrics::Report& report, std::string_view kind) const {
    constexpr metrics::Metric kReviews{"postern_reviews_total", "Reviews, by who answered them."};
    report.counter(kReviews, {{"kind", kind}, {"source", "cache"}}, fromCache_);
    report.counter(kReviews, {{"kind", kind}, {"source", "shared"}}, shared_);
    report.counter(kReviews, {{"kind", kind}, {"source", "apiserver"}}, asked_);
  }

 private:
  struct Pending {
    Result<Answer> answer;
    Latch answered;
  };

  static bool isFinal(const Answer& answer) {
    if constexpr (requires { answer.tentative; }) return !answer.tentative;
    return true;
  }

  Task<> review(std::string key, std::string asker, Task<Result<Answer>> asking) {
    Result<Answer> answer;
    if (const auto seat = co_await seats_.take(asker)) {
      ++asked_;
      answer = co_await withTimeout(kPatience, "the review", std::move(asking));
    } else {
      answer = seat.error().within("too many reviews are under way");
    }
    const auto pending = std::move(pending_.extract(key).mapped());
    if (answer && isFinal(*answer)) answers_.put(std::move(key), *answer, Clock::now());
    pending->answer = std::move(answer);
    pending->answered.open();
  }

  ExpiringCache<Answer> answers_;
  std::unordered_map<std::string, std::shared_ptr<Pending>> pending_;
  FairQueue seats_{kMostUnderWay, kPatience};
  uint64_t fromCache_ = 0;
  uint64_t shared_ = 0;
  uint64_t asked_ = 0;
  TaskSet reviews_;
};

}  // namespace postern::auth
