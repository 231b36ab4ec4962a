#include "async/helper_pool.h"

#include <pthread.h>

namespace postern {

HelperPool::~HelperPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  threads_.clear();
}

Result<> HelperPool::enqueue(std::weak_ptr<void> reply, Loop::Job job) {
  const std::scoped_lock lock(mutex_);
  // Or a caller could fill the queue by asking and hanging up.
  if (queue_.size() >= queueLimit_) {
    std::erase_if(queue_, [](const Queued& queued) { return queued.reply.expired(); });
  }
  if (queue_.size() >= queueLimit_) {
    return fail(Fault::Busy, "{} {} are already waiting; try again", queueLimit_, purpose_);
  }
  queue_.push_back({std::move(reply), std::move(job)});
  if (queue_.size() > idle_ && threads_.size() < threadLimit_) {
    threads_.emplace_back([this] { serve(); });
  }
  wake_.notify_one();
  return {};
}

void HelperPool::serve() {
  ::pthread_setname_np(::pthread_self(), "helper");
  std::unique_lock lock(mutex_);
  for (;;) {
    ++idle_;
    wake_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    --idle_;
    if (stopping_) return;
    Loop::Job job = std::move(queue_.front().job);
    queue_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
}

}  // namespace postern
