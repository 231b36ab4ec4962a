#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "async/cross_loop.h"
#include "base/error.h"

namespace postern {

// Threads for work that blocks: disk, name look-ups, password hashes. They start on demand.
// A pool must be destroyed before the loops that use it.
class HelperPool {
 public:
  // `purpose` names the work in the error for a full queue.
  HelperPool(std::string purpose, size_t threads, size_t queueLimit)
      : purpose_(std::move(purpose)), threadLimit_(threads), queueLimit_(queueLimit) {}
  HelperPool(const HelperPool&) = delete;
  HelperPool& operator=(const HelperPool&) = delete;
  ~HelperPool();

  // `work` returns a Result. It must own what it uses, as it may run on after a cancellation.
  template <typename Work, typename R = std::invoke_result_t<Work&>>
  Task<R> run(Work work) {
    const auto reply = std::make_shared<Reply<R>>();
    CO_TRY(enqueue(reply, [job = std::move(work), wanted = std::weak_ptr(reply)]() mutable {
      const auto to = wanted.lock();
      if (!to) return;
      try {
        to->send(job());
      } catch (...) {
        to->send(std::current_exception());
      }
    }));
    co_return co_await reply->receive();
  }

 private:
  struct Queued {
    std::weak_ptr<void> reply;  // Gone, once its caller has been cancelled.
    Loop::Job job;
  };

  Result<> enqueue(std::weak_ptr<void> reply, Loop::Job job);
  void serve();

  std::string purpose_;
  size_t threadLimit_;
  size_t queueLimit_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Queued> queue_;
  size_t idle_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace postern
