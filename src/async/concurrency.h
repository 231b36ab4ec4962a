#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <string_view>
#include <type_traits>
#include <utility>

#include "async/loop.h"
#include "async/task.h"
#include "base/error.h"

namespace postern {

// Tasks that run side by side with nobody waiting for them. Destroying the set cancels them.
class TaskSet {
 public:
  TaskSet() = default;
  TaskSet(const TaskSet&) = delete;
  TaskSet& operator=(const TaskSet&) = delete;
  ~TaskSet() { cancelAll(); }

  // Runs the task up to its first wait before returning. If it throws, that is logged, and the
  // others go on.
  void spawn(Task<> task);
  // For a task without which the process would look well and be useless: if it ends or throws, so
  // does the process. `job` completes "the task that ...", and must be a literal.
  void spawnEssential(std::string_view job, Task<> task);
  void cancelAll();

  [[nodiscard]] size_t size() const { return running_.size(); }
  Task<> untilEmpty();

 private:
  using Slot = std::list<Task<>>::iterator;
  Task<> supervise(Task<> task, Slot slot);

  std::list<Task<>> running_;
  Signal emptied_;
};

// A condition that comes true once, and stays so.
class Latch {
 public:
  void open() {
    open_ = true;
    opened_.notify();
  }
  Task<> wait() {
    if (!open_) co_await opened_.wait();
  }
  [[nodiscard]] bool isOpen() const { return open_; }

 private:
  bool open_ = false;
  Signal opened_;
};

// Counts work that is under way, for someone who waits for all of it to end.
class WaitGroup {
 public:
  void enter() { ++count_; }
  void leave() {
    if (--count_ == 0) emptied_.notify();
  }
  [[nodiscard]] bool isIdle() const { return count_ == 0; }
  Task<> untilNone() {
    while (count_ > 0) co_await emptied_.wait();
  }

 private:
  size_t count_ = 0;
  Signal emptied_;
};

namespace detail {

// Resumes its awaiter when any of the started tasks ends.
template <typename T, size_t Count>
struct FirstToEnd {
  bool await_ready() {
    for (Task<T>& task : tasks) {
      if (task.await_ready()) return true;
    }
    return false;
  }
  void await_suspend(std::coroutine_handle<> awaiter) {
    for (Task<T>& task : tasks) task.await_suspend(awaiter);
  }
  T await_resume() {
    size_t winner = 0;
    while (!tasks[winner].done()) ++winner;
    return tasks[winner].await_resume();
  }

  std::array<Task<T>, Count> tasks;
};

}  // namespace detail

// The result of whichever task ends first. They start in order, and the losers are cancelled.
template <typename T, typename... Rest>
Task<T> race(Task<T> first, Rest... rest) {
  detail::FirstToEnd<T, 1 + sizeof...(Rest)> all{{std::move(first), std::move(rest)...}};
  co_return co_await all;
}

// Awaits a task, unless the signal is notified first, which cancels it and gives nothing. Unlike a
// race it has no frame of its own, which counts where thousands wait.
template <typename T>
class Unless {
 public:
  Unless(Signal& interruption, Task<T> task)
      : task_(std::move(task)), waiter_(interruption.wait()) {}

  bool await_ready() { return task_.await_ready(); }
  void await_suspend(std::coroutine_handle<> awaiter) {
    task_.await_suspend(awaiter);
    waiter_.await_suspend(awaiter);
  }
  std::optional<T> await_resume() {
    return task_.done() ? std::optional<T>(task_.await_resume()) : std::nullopt;
  }

 private:
  Task<T> task_;
  Waiter waiter_;
};

// Ends at the signal's next notification. Unlike Signal::wait(), it can take part in a race.
inline Task<> untilNotified(Signal& signal) { co_await signal.wait(); }

// The same, or after the pause.
inline Task<> untilNotified(Signal& signal, Duration longest) {
  co_await Unless(signal, [](Duration pause) -> Task<bool> {
    co_await sleepFor(pause);
    co_return true;
  }(longest));
}

// Turns the end of a task into a value, so that it can race a task that has one.
template <typename T>
Task<T> then(Task<> task, std::type_identity_t<T> value) {
  co_await task;
  co_return std::move(value);
}

// Cancels a task that takes too long. `stage` names it in the error, and must be a literal.
template <typename T>
Task<Result<T>> withTimeout(Duration limit, std::string_view stage, Task<Result<T>> task) {
  Timer timer(limit);
  auto result = co_await Unless(timer.elapsed, std::move(task));
  if (result) co_return *std::move(result);
  co_return fail(Fault::Timeout, "{} timed out after {}", stage, formatDuration(limit));
}

}  // namespace postern
