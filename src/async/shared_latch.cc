#include "async/shared_latch.h"

#include <utility>

#include "base/scope_exit.h"

namespace postern {

void SharedLatch::open() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(isOpen_, true)) return;
  for (const Waiting& waiting : waiting_) {
    auto wake = [weak = waiting.latch] {
      if (const auto latch = weak.lock()) latch->open();
    };
    if (waiting.loop->isCurrent()) {
      wake();
    } else {
      waiting.loop->post(std::move(wake));
    }
  }
}

Task<> SharedLatch::wait() {
  const auto latch = std::make_shared<Latch>();
  std::list<Waiting>::iterator place;
  {
    const std::scoped_lock lock(mutex_);
    if (isOpen_) co_return;
    place = waiting_.insert(waiting_.end(), Waiting{&Loop::current(), latch});
  }
  const ScopeExit leave([&] {
    const std::scoped_lock lock(mutex_);
    waiting_.erase(place);
  });
  co_await latch->wait();
}

}  // namespace postern
