#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "async/concurrency.h"
#include "async/loop.h"

namespace postern {

// A process's loops. Number 0 is the loop that makes this object; each other has a thread.
class WorkerThreads {
 public:
  explicit WorkerThreads(size_t count);
  WorkerThreads(const WorkerThreads&) = delete;
  WorkerThreads& operator=(const WorkerThreads&) = delete;
  ~WorkerThreads();

  [[nodiscard]] size_t size() const { return threads_.size(); }
  [[nodiscard]] Loop& loop(size_t index) const;

  // Has a loop make a task and run it until it ends or stop() is called.
  void spawn(size_t index, std::move_only_function<Task<>()> make);

  // Cancels every spawned task, and waits until the loops have let go of each other's streams.
  // Await it before destroying this object or anything that the tasks use.
  Task<> stop();

 private:
  struct Thread;
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace postern
