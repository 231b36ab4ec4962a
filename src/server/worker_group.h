#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "async/worker_threads.h"
#include "net/acceptor.h"
#include "server/worker.h"

namespace postern::server {

// The control loop's handle on the workers: it starts them, tells them of changes, and stops them.
// It reaches each only on that worker's own thread.
class WorkerGroup {
 public:
  // Both must outlive it.
  WorkerGroup(WorkerThreads& threads, const routing::DialDispatcher& dispatcher)
      : threads_(threads), dispatcher_(dispatcher) {}

  // `make` is called on each thread, one after another.
  Task<> start(std::function<std::unique_ptr<Worker>()> make);
  void listen(std::unique_ptr<Listener> port, std::unique_ptr<Listener> egressSocket);
  // As if the port had accepted it. From any thread.
  void accept(std::unique_ptr<Stream> connection, HostPort from);

  // Does not wait. Each worker makes the changes in order.
  void tellAll(const std::function<void(Worker&)>& change);
  // Likewise for the worker that has the jobs which only one may have. From any thread.
  void tellFirst(std::move_only_function<void(Worker&)> change);
  // Runs the step on all at once.
  Task<> untilAll(std::function<Task<>(Worker&)> step);
  Task<metrics::Report> report();

  Task<> closeEgressSocket() { return egress_.value().close(); }
  Task<> closePort() { return port_.value().close(); }
  // Cuts the connections that are left, and destroys the workers. Both sockets must be closed.
  Task<> stop();

 private:
  Task<> untilOne(size_t index, std::function<Task<>(Worker&)> step);
  [[nodiscard]] std::optional<size_t> workerForEgress(std::string_view firstBytes) const;

  WorkerThreads& threads_;
  const routing::DialDispatcher& dispatcher_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<Acceptor> port_;
  std::optional<Acceptor> egress_;
  std::atomic<size_t> handedIn_ = 0;
};

}  // namespace postern::server
