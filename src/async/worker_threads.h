#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "async/concurrency.h"
#include "async/loop.h"

namespace postern {

// A process's loops. Number 0 is the loop that makes this object; each other has a thread.
class Workers {
 public:
  explicit Workers(size_t count);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  [[nodiscard]] size_t size() const { return workers_.size(); }
  [[nodiscard]] Loop& loop(size_t index) const;

  // Has a loop make a task and run it until it ends or stop() is called.
  void spawn(size_t index, std::move_only_function<Task<>()> make);

  // Cancels every spawned task, and waits until the loops have let go of each other's streams.
  // Await it before destroying this object or anything that the tasks use.
  Task<> stop();

 private:
  struct Worker;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace postern
