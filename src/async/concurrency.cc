#include "async/concurrency.h"

#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <string>
#include <tuple>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace postern {
namespace {

// Nothing is unwound, since other threads still run. Peers see resets, as after a kill.
Task<> endProcessAfter(std::string_view job, Task<> task) {
  std::string outcome = "has ended";
  try {
    co_await task;
  } catch (const std::exception& problem) {
    outcome = "has failed: " + printable(problem.what());
  }
  // The log's thread might not get to write it.
  std::ignore = writeAll(
      STDERR_FILENO,
      fmt::format("postern: stopping on an internal error: the task that {} {}\n", job, outcome));
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

void TaskSet::spawn(Task<> task) {
  const Slot slot = running_.emplace(running_.end());
  *slot = supervise(std::move(task), slot);
  slot->start();
}

void TaskSet::spawnEssential(std::string_view job, Task<> task) {
  spawn(endProcessAfter(job, std::move(task)));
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
