#pragma once

#include <array>
#include <coroutine>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "async/task.h"
#include "base/descriptor.h"
#include "base/time.h"

struct event;
struct event_base;

namespace postern {

class Loop;
class Timer;
class WaitList;

// A suspended coroutine's place in a list. Cancelling the coroutine takes it out.
class Waiter {
 public:
  explicit Waiter(WaitList* list = nullptr) : list_(list) {}
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() { unlink(); }

  static bool await_ready() { return false; }
  void await_suspend(std::coroutine_handle<> coroutine);
  void await_resume() {}

 private:
  friend class WaitList;
  void unlink();

  WaitList* list_;
  const Loop* loop_ = nullptr;  // Where the coroutine lives.
  Waiter* previous_ = this;
  Waiter* next_ = this;
  std::coroutine_handle<> coroutine_;
};

class WaitList {
 public:
  [[nodiscard]] bool empty() const { return head_.next_ == &head_; }
  void push(Waiter& waiter);
  void moveAllTo(WaitList& other);
  // For these, the list must not be empty.
  [[nodiscard]] const Loop* loopOfFirst() const { return head_.next_->loop_; }
  void resumeFirst();
  void moveFirstTo(WaitList& other);

 private:
  Waiter head_;
};

// A condition variable for the coroutines of one loop: `while (!ready) co_await changed.wait();`
class Signal {
 public:
  Waiter wait() { return Waiter(&waiters_); }
  // The waiters resume later, from the loop, so the caller is never re-entered. To call this from
  // another loop than theirs ends the process.
  void notify();
  // Likewise, but a few in each turn of the loop, so that other tasks need not wait for a crowd.
  Task<> notifyInTurns();
  [[nodiscard]] bool awaited() const { return !waiters_.empty(); }

 private:
  WaitList waiters_;
};

struct EventDeleter {
  void operator()(event* handle) const;
};
using EventHandle = std::unique_ptr<event, EventDeleter>;

// One thread's event loop. Only post() and jobsPosted() may be called from another thread.
class Loop {
 public:
  using Job = std::move_only_function<void()>;

  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  // The loop that this thread is running.
  static Loop& current();
  // For assertions.
  [[nodiscard]] bool isCurrent() const;

  // Runs the loop on this thread until the task ends.
  template <typename T>
  T run(Task<T> task) {
    drive([&] { task.start(); }, [&] { return task.done(); });
    return task.await_resume();
  }

  // Has the loop's thread call the job. Jobs from one thread run in order.
  void post(Job job);
  // How many it has been given so far.
  [[nodiscard]] uint64_t jobsPosted() const;

  // Resumes after the loop has next looked for I/O. A busy task awaits this to share the loop.
  Waiter nextTurn() { return Waiter(&nextTurn_); }

  // Resumes once no other task is ready, before the loop looks for I/O. For checks that will
  // probably find nothing, and should not delay an answer.
  Waiter afterOthers() { return Waiter(&afterOthers_); }

  // Resumes once the loop has looked for I/O, and found nothing to do.
  Waiter idle() { return Waiter(&idle_); }

  // Resumes only a few tasks in a turn, in order. For a costly step that a crowd may take at once.
  Waiter rationed();

  // Whether it has had more to do than fits a turn, and has yet to catch up.
  [[nodiscard]] bool isBehind() const { return wasTurnFull_ || hasPostponed_; }
  // Likewise resumes a few in a turn. For new work that can wait while the loop is behind. The
  // queues take turns.
  static constexpr size_t kQueuesOfPostponed = 64;
  Waiter postponed(size_t queue) {
    hasPostponed_ = true;
    return Waiter(&postponed_.at(queue));
  }

  [[nodiscard]] event_base* base() const { return base_.get(); }

 private:
  friend class ManualClock;
  friend class Signal;
  friend class Timer;
  struct BaseDeleter {
    void operator()(event_base* base) const;
  };

  void drive(const std::function<void()>& start, const std::function<bool()>& done);
  void runPosted();
  void resumePostponed();
  [[nodiscard]] bool hasWork() const {
    return !ready_.empty() || !nextTurn_.empty() || !rationed_.empty() || hasPostponed_;
  }

  std::unique_ptr<event_base, BaseDeleter> base_;
  WaitList ready_;
  WaitList afterOthers_;
  WaitList nextTurn_;
  WaitList rationed_;
  std::array<WaitList, kQueuesOfPostponed> postponed_;
  WaitList idle_;
  int rationsLeft_ = 0;
  size_t nextOfPostponed_ = 0;
  bool hasPostponed_ = false;
  bool wasTurnFull_ = false;
  std::multimap<Clock::time_point, Timer*> manualTimers_;

  Descriptor wakeup_;
  EventHandle wakeupEvent_;
  mutable std::mutex postedMutex_;
  std::vector<Job> posted_;
  uint64_t jobsPosted_ = 0;
};

// Notifies `elapsed` once, and never early, unless it is destroyed first.
class Timer {
 public:
  // Only a test's own time-outs need the real time.
  enum class Follows : uint8_t { AnyClock, RealTime };

  explicit Timer(Duration duration, Follows follows = Follows::AnyClock);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  Signal elapsed;

 private:
  void arm();

  Clock::time_point due_;
  EventHandle event_;  // Null under a manual clock.
};

Task<> sleepFor(Duration duration);

// Never ends, unless it is cancelled.
Task<> forever();

// Ends at SIGINT or SIGTERM. One loop in a process may wait for it.
Task<> untilInterrupted();
// Likewise at SIGHUP, unless that is ignored, as under nohup.
Task<> untilHungUp();

}  // namespace postern
