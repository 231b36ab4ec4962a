#include "async/worker_threads.h"

#include <pthread.h>

#include <cassert>
#include <string>
#include <thread>
#include <utility>

#include "async/cross_loop.h"

namespace postern {

struct WorkerThreads::Thread {
  void run(size_t index) {
    ::pthread_setname_np(::pthread_self(), ("worker-" + std::to_string(index)).c_str());
    loop.run(released.wait());
  }

  void spawn(std::move_only_function<Task<>()>& make) {
    if (!isStopped) tasks.spawn(make());
  }

  // Answers once all that the cancellations have woken has run.
  Task<> stopAndAnswer(std::shared_ptr<Reply<bool>> reply) {
    isStopped = true;
    tasks.cancelAll();
    co_await loop.afterOthers();
    reply->send(true);
  }

  Loop loop;
  TaskSet tasks;
  bool isStopped = false;
  TaskSet stopping;
  Latch released;
  std::jthread thread;
};

WorkerThreads::WorkerThreads(size_t count) {
  while (threads_.size() < count) {
    Thread& worker = *threads_.emplace_back(std::make_unique<Thread>());
    worker.thread = std::jthread(&Thread::run, &worker, threads_.size() - 1);
  }
}

// No loop is destroyed before all have ended, since one may post to another until then.
WorkerThreads::~WorkerThreads() {
  for (const auto& worker : threads_) {
    worker->loop.post([&released = worker->released] { released.open(); });
  }
  for (const auto& worker : threads_) worker->thread.join();
}

Loop& WorkerThreads::loop(size_t index) const { return threads_[index]->loop; }

std::optional<size_t> WorkerThreads::indexOf(const Loop& wanted) const {
  for (size_t index = 0; index < size(); ++index) {
    if (&loop(index) == &wanted) return index;
  }
  return std::nullopt;
}

void WorkerThreads::spawn(size_t index, std::move_only_function<Task<>()> make) {
  Thread& worker = *threads_[index];
  if (worker.loop.isCurrent()) {
    worker.spawn(make);
  } else {
    worker.loop.post([&worker, job = std::move(make)]() mutable { worker.spawn(job); });
  }
}

// A cancelled call posts to the loop that ran it, which may post to a third in turn. A loop runs
// its jobs in order, so a question to each worker and its answer push all earlier jobs through. If
// nothing else was posted meanwhile, none is left.
Task<> WorkerThreads::stop() {
  assert(control_.isCurrent());
  for (bool isSettled = false; !isSettled;) {
    const uint64_t before = jobsPostedToAll();
    for (const auto& worker : threads_) {
      const auto reply = std::make_shared<Reply<bool>>();
      worker->loop.post(
          [&asked = *worker, reply] { asked.stopping.spawn(asked.stopAndAnswer(reply)); });
      co_await reply->receive();
    }
    co_await control_.afterOthers();
    const uint64_t questionsAndAnswers = 2 * size();
    isSettled = jobsPostedToAll() - before == questionsAndAnswers;
  }
}

uint64_t WorkerThreads::jobsPostedToAll() const {
  uint64_t sum = control_.jobsPosted();
  for (const auto& worker : threads_) sum += worker->loop.jobsPosted();
  return sum;
}

}  // namespace postern
