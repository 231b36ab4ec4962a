#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "async/concurrency.h"
#include "async/loop.h"

namespace postern {

// Threads that each run a loop, named worker-0 and so on. The loop that makes this object is not
// one of them: it controls them.
class WorkerThreads {
 public:
  explicit WorkerThreads(size_t count);
  WorkerThreads(const WorkerThreads&) = delete;
  WorkerThreads& operator=(const WorkerThreads&) = delete;
  ~WorkerThreads();

  // These may be called from any loop.
  [[nodiscard]] size_t size() const { return threads_.size(); }
  [[nodiscard]] Loop& loop(size_t index) const;
  [[nodiscard]] std::optional<size_t> indexOf(const Loop& wanted) const;
  // Has a worker make a task and run it until it ends or stop() is called. After that, `make` is
  // only destroyed.
  void spawn(size_t index, std::move_only_function<Task<>()> make);

  // Cancels every spawned task, and waits until no loop has a job left for another. Await it on the
  // controlling loop before destroying this object or anything that the tasks use.
  Task<> stop();

 private:
  struct Thread;

  [[nodiscard]] uint64_t jobsPostedToAll() const;

  Loop& control_ = Loop::current();
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace postern
