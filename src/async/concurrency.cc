#include "async/concurrency.h"

#include <exception>

#include "base/log.h"

namespace postern {

void TaskSet::spawn(Task<> task) {
  const Slot slot = running_.emplace(running_.end());
  *slot = supervise(std::move(task), slot);
  slot->start();
}

void TaskSet::cancelAll() {
  while (!running_.empty()) running_.pop_back();
  emptied_.notify();
}

Task<> TaskSet::untilEmpty() {
  while (!running_.empty()) co_await emptied_.wait();
}

Task<> TaskSet::supervise(Task<> task, Slot slot) {
  try {
    co_await task;
  } catch (const std::exception& problem) {
    log::error("internal error: {}", problem.what());
  }

  // A coroutine may be destroyed only while it is suspended, so it suspends in order to leave.
  struct Leave : std::suspend_always {
    void await_suspend(std::coroutine_handle<> /*self*/) const {
      TaskSet* owner = set;
      owner->running_.erase(place);
      if (owner->running_.empty()) owner->emptied_.notify();
    }
    TaskSet* set;
    Slot place;
  };
  Leave leave{{}, this, slot};
  co_await leave;
}

}  // namespace postern
