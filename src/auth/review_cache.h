#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "async/concurrency.h"
#include "async/fair_queue.h"
#include "base/expiring_cache.h"
#include "base/json_size.h"
#include "base/metrics.h"
#include "base/scope_exit.h"

namespace postern::auth {

// The API server's answers to one kind of question. Identical questions that overlap on one loop
// are asked once, and an error is never kept. Questions that were answered lately queue apart from
// new ones, so that a flood of junk tokens cannot keep a good one from being renewed.
template <typename Answer>
class ReviewCache {
 public:
  static constexpr size_t kMostBytes = size_t{32} << 20;
  // What the least answer counts as, so that 16,384 fit.
  static constexpr size_t kLeastBytes = 2048;
  static constexpr size_t kMostUnderWay = 64;
  static constexpr Duration kPatience = 10s;
  static constexpr Duration kLately = 10min;

  // The answers and the queues, which all loops share.
  class Shared {
   public:
    struct Known {
      Answer answer;
      Clock::time_point freshUntil;
    };

    explicit Shared(Duration lifetime)
        : lifetime_(lifetime), answers_(kMostBytes, lifetime + kLately) {}

    std::optional<Known> find(std::string_view key) {
      const std::scoped_lock lock(mutex_);
      const Known* known = answers_.find(key, Clock::now());
      return known != nullptr ? std::optional<Known>(*known) : std::nullopt;
    }

    void put(std::string key, Answer answer, size_t bytes) {
      const std::scoped_lock lock(mutex_);
      const auto now = Clock::now();
      answers_.put(std::move(key), Known{std::move(answer), now + lifetime_}, now, bytes);
    }

    FairQueue newcomers{kMostUnderWay, kPatience};
    FairQueue renewals{kMostUnderWay, kPatience};

   private:
    const Duration lifetime_;
    std::mutex mutex_;
    ExpiringCache<Known> answers_;
  };

  // For one loop. What is shared must outlive it.
  explicit ReviewCache(Shared& shared) : shared_(shared) {}

  // `ask` gives the task that asks. That must own what it uses, since it goes on for as long as
  // any caller waits. `asker` gives the name of the caller's flow in the queue.
  template <typename Asker, typename Ask>
  Task<Result<Answer>> get(std::string key, Asker asker, Ask ask) {
    auto known = shared_.find(key);
    if (known && Clock::now() < known->freshUntil) {
      ++fromCache_;
      co_return std::move(known->answer);
    }
    std::shared_ptr<Pending> pending = pending_[key].lock();
    if (pending) {
      ++merged_;
    } else {
      pending_[key] = pending = std::make_shared<Pending>();
      pending->task = review(*pending, std::move(key), known ? shared_.renewals : shared_.newcomers,
                             asker(), ask());
      pending->task.start();
    }
    co_await pending->answered.wait();
    co_return pending->answer;
  }

  void report(metrics::Report& report, std::string_view kind) const {
    constexpr metrics::Metric kReviews{"postern_reviews_total", "Reviews, by who answered them."};
    report.counter(kReviews, {{"kind", kind}, {"source", "cache"}}, fromCache_);
    report.counter(kReviews, {{"kind", kind}, {"source", "shared"}}, merged_);
    report.counter(kReviews, {{"kind", kind}, {"source", "apiserver"}}, asked_);
  }

 private:
  // Owned by those who wait for it.
  struct Pending {
    Result<Answer> answer = fail(Fault::Internal, "the review failed");
    Latch answered;
    Task<> task;
  };

  static bool isFinal(const Answer& answer) {
    if constexpr (requires { answer.tentative; }) return !answer.tentative;
    return true;
  }

  // An identity provider chooses a user's size, and an authorizer a reason's.
  static size_t bytesIn(const Answer& answer) {
    if constexpr (requires { answer.reason; }) {
      return answer.reason.size();
    } else {
      return json::bytesHeld(answer->toJson());
    }
  }

  Task<> review(Pending& pending, std::string key, FairQueue& queue, std::string asker,
                Task<Result<Answer>> asking) {
    const ScopeExit done([&] {
      pending_.erase(key);
      pending.answered.open();
    });
    const auto seat = co_await queue.take(asker);
    if (!seat) {
      pending.answer = seat.error().within("too many reviews are under way");
      co_return;
    }
    ++asked_;
    pending.answer = co_await withTimeout(kPatience, "the review", std::move(asking));
    if (!pending.answer || !isFinal(*pending.answer)) co_return;
    shared_.put(key, *pending.answer, std::max(bytesIn(*pending.answer), kLeastBytes));
  }

  Shared& shared_;
  std::unordered_map<std::string, std::weak_ptr<Pending>> pending_;
  uint64_t fromCache_ = 0;
  uint64_t merged_ = 0;
  uint64_t asked_ = 0;
};

}  // namespace postern::auth
