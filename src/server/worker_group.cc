#include "server/worker_group.h"

#include <utility>

#include "async/cross_loop.h"
#include "server/egress.h"

namespace postern::server {

Task<> WorkerGroup::start(std::function<std::unique_ptr<Worker>()> make) {
  for (size_t i = 0; i < threads_.size(); ++i) {
    workers_.push_back(co_await callOn(threads_.loop(i), make));
  }
}

void WorkerGroup::listen(std::unique_ptr<Listener> port, std::unique_ptr<Listener> egressSocket) {
  const auto servedBy = [this](Task<> (Worker::*serve)(Descriptor)) {
    return [this, serve](size_t index, Descriptor accepted) {
      return (*workers_[index].*serve)(std::move(accepted));
    };
  };
  port_.emplace(threads_, std::move(port), servedBy(&Worker::servePort));
  egress_.emplace(threads_, std::move(egressSocket), servedBy(&Worker::serveEgressSocket),
                  std::bind_front(&WorkerGroup::workerForEgress, this));
}

void WorkerGroup::accept(std::unique_ptr<Stream> connection, HostPort from) {
  const size_t index = handedIn_++ % threads_.size();
  threads_.spawn(index,
                 [this, index, stream = std::move(connection), caller = std::move(from)]() mutable {
                   return workers_[index]->serveAsPort(std::move(stream), std::move(caller));
                 });
}

// With both ends of a stream on one loop, no byte crosses threads. This is only a guess at the
// route: the dial is planned again where it is served, and is right on any worker.
std::optional<size_t> WorkerGroup::workerForEgress(std::string_view firstBytes) const {
  const auto target = connectTargetIn(firstBytes);
  const Loop* best = target ? dispatcher_.bestLoopFor(*target) : nullptr;
  return best != nullptr ? threads_.indexOf(*best) : std::nullopt;
}

void WorkerGroup::tellAll(const std::function<void(Worker&)>& change) {
  for (size_t i = 0; i < workers_.size(); ++i) {
    threads_.loop(i).post([change, &worker = *workers_[i]] { change(worker); });
  }
}

void WorkerGroup::tellFirst(std::move_only_function<void(Worker&)> change) {
  threads_.loop(0).post(
      [told = std::move(change), &worker = *workers_.front()]() mutable { told(worker); });
}

Task<> WorkerGroup::untilAll(std::function<Task<>(Worker&)> step) {
  TaskSet steps;
  for (size_t i = 0; i < workers_.size(); ++i) steps.spawn(untilOne(i, step));
  co_await steps.untilEmpty();
}

Task<> WorkerGroup::untilOne(size_t index, std::function<Task<>(Worker&)> step) {
  co_await runOn(threads_.loop(index),
                 [&worker = *workers_[index], step] { return then<bool>(step(worker), true); });
}

Task<metrics::Report> WorkerGroup::report() {
  metrics::Report all;
  for (size_t i = 0; i < workers_.size(); ++i) {
    all.add(co_await callOn(threads_.loop(i), std::bind_front(&Worker::report, workers_[i].get())));
  }
  co_return all;
}

Task<> WorkerGroup::stop() {
  // No worker goes while another's connection may still hold something of its.
  co_await threads_.stop();
  auto stopped = std::exchange(workers_, {});
  for (size_t i = 0; i < stopped.size(); ++i) {
    threads_.loop(i).post([worker = std::move(stopped[i])] {});
  }
  co_await threads_.stop();
}

}  // namespace postern::server
