#include "async/worker_threads.h"

#include <thread>

#include "async/cross_loop.h"

namespace postern {

struct WorkerThreads::Thread {
  Task<> untilReleased() { co_await released.wait(); }

  std::unique_ptr<Loop> ownLoop;
  Loop* loop = nullptr;
  TaskSet tasks;
  Signal released;
  std::jthread thread;
};

WorkerThreads::WorkerThreads(size_t count) {
  threads_.push_back(std::make_unique<Thread>());
  threads_[0]->loop = &Loop::current();
  while (threads_.size() < count) {
    Thread& worker = *threads_.emplace_back(std::make_unique<Thread>());
    worker.ownLoop = std::make_unique<Loop>();
    worker.loop = worker.ownLoop.get();
    worker.thread = std::jthread([&worker] { worker.loop->run(worker.untilReleased()); });
  }
}

WorkerThreads::~WorkerThreads() {
  for (const auto& worker : threads_) {
    if (!worker->ownLoop) continue;
    worker->loop->post([&worker] { worker->released.notify(); });
    worker->thread.join();
  }
}

Loop& WorkerThreads::loop(size_t index) const { return *threads_[index]->loop; }

void WorkerThreads::spawn(size_t index, std::move_only_function<Task<>()> make) {
  Thread& worker = *threads_[index];
  if (worker.loop == &Loop::current()) {
    worker.tasks.spawn(make());
  } else {
    worker.loop->post([&worker, job = std::move(make)]() mutable { worker.tasks.spawn(job()); });
  }
}

Task<> WorkerThreads::stop() {
  // A cancelled call posts to the loop that ran it, whose unwanted answer may post back a stream
  // to be closed. Each round carries every such chain one step further.
  constexpr int kRounds = 4;
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& worker : threads_) {
      co_await callOn(*worker->loop, [&tasks = worker->tasks] {
        tasks.cancelAll();
        return true;
      });
    }
    co_await Loop::current().nextTurn();
  }
}

}  // namespace postern
