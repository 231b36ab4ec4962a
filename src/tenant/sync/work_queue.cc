#include "tenant/sync/work_queue.h"

#include "base/log.h"

namespace postern::tenant::sync {
namespace {

constexpr Duration kFirstPause = 20ms;
constexpr Duration kLongestPause = 1min;
constexpr unsigned kFailuresUntilStuck = 8;  // About five seconds.
constexpr size_t kMostFailuresShown = 100;

// An exception is one job's failure, and no worker's end.
Task<Result<>> attempt(const WorkQueue::Work& work, ObjectKey objectKey) {
  try {
    co_return co_await work(std::move(objectKey));
  } catch (const std::exception& problem) {
    co_return fail(Fault::Internal, "{}", problem.what());
  }
}

}  // namespace

void WorkQueue::add(const ObjectKey& objectKey) {
  Entry& entry = entries_[objectKey];
  if (std::exchange(entry.isWaiting, true) || entry.isRunning) return;
  ready_.push_back(objectKey);
  readied_.notify();
}

void WorkQueue::addAfter(const ObjectKey& objectKey, Duration pause) {
  const Clock::time_point due = Clock::now() + pause;
  Entry& entry = entries_[objectKey];
  if (entry.due && *entry.due <= due) return;
  if (entry.due) delayed_.erase({*entry.due, objectKey});
  entry.due = due;
  if (delayed_.emplace(due, objectKey).first == delayed_.begin()) rescheduled_.notify();
}

Task<> WorkQueue::run(Work work, size_t workers) {
  TaskSet tasks;
  for (size_t i = 0; i < workers; ++i) tasks.spawnEssential("syncs objects", workOn(work));
  co_await releaseDelayed();
}

Task<> WorkQueue::workOn(const Work& work) {
  for (;;) {
    while (ready_.empty()) co_await readied_.wait();
    const ObjectKey objectKey = std::move(ready_.front());
    ready_.pop_front();
    Entry& entry = entries_.at(objectKey);
    entry.isWaiting = false;
    entry.isRunning = true;
    // The work asks again for whatever it still needs.
    if (entry.due) delayed_.erase({*std::exchange(entry.due, std::nullopt), objectKey});
    ++running_;
    finish(objectKey, co_await attempt(work, objectKey));
    --running_;
    co_await Loop::current().nextTurn();
  }
}

void WorkQueue::finish(const ObjectKey& objectKey, const Result<>& outcome) {
  ++outcomes_[{objectKey.objectType, outcome.has_value()}];
  Entry& entry = entries_.at(objectKey);
  entry.isRunning = false;
  finished_.notify();
  if (outcome) {
    entry.failures = 0;
    entry.failure.clear();
  } else {
    const std::string& why = outcome.error().message;
    const bool isNewFailure = entry.failures == kFailuresUntilStuck || why != entry.failure;
    if (isNewFailure && isStuck(objectKey)) log::warning("syncing {}: {}", objectKey.text(), why);
    log::debug("syncing {}: {}", objectKey.text(), why);
    entry.failure = why;
    addAfter(objectKey,
             std::min(kLongestPause, kFirstPause * (1 << std::min(entry.failures++, 16U))));
  }
  if (std::exchange(entry.isWaiting, false)) {
    add(objectKey);
  } else if (!entry.due) {
    entries_.erase(objectKey);
  }
}

Task<> WorkQueue::untilNotRunning(ObjectKey objectKey) {
  while (entries_.contains(objectKey) && entries_.at(objectKey).isRunning)
    co_await finished_.wait();
}

Task<> WorkQueue::releaseDelayed() {
  for (;;) {
    if (delayed_.empty()) {
      co_await rescheduled_.wait();
    } else if (const Duration left = delayed_.begin()->first - Clock::now(); left > 0s) {
      co_await untilNotified(rescheduled_, left);
    } else {
      const ObjectKey objectKey = delayed_.extract(delayed_.begin()).value().second;
      entries_.at(objectKey).due.reset();
      add(objectKey);
    }
  }
}

bool WorkQueue::isWaiting(const ObjectKey& objectKey) const {
  const auto found = entries_.find(objectKey);
  return found != entries_.end() && found->second.isWaiting;
}

bool WorkQueue::isStuck(const ObjectKey& objectKey) const {
  const auto found = entries_.find(objectKey);
  return found != entries_.end() && found->second.failures >= kFailuresUntilStuck;
}

json::Object WorkQueue::describe() const {
  json::Array failing;
  for (const auto& [objectKey, entry] : entries_) {
    if (entry.failures == 0) continue;
    failing.push_back(json::Object{
        {"object", objectKey.text()}, {"failures", entry.failures}, {"why", entry.failure}});
    if (failing.size() == kMostFailuresShown) break;
  }
  return {{"waiting", ready_.size()},
          {"running", running_},
          {"delayed", delayed_.size()},
          {"failing", std::move(failing)}};
}

void WorkQueue::report(metrics::Report& report) const {
  report.gauge({"postern_sync_queue", "Objects that are being synced, or wait for it."}, {},
               ready_.size() + running_);
  report.gauge({"postern_sync_stuck", "Objects whose sync keeps failing, or is refused."}, {},
               std::ranges::count_if(entries_, [](const auto& each) {
                 return each.second.failures >= kFailuresUntilStuck;
               }));
  for (const auto& [what, count] : outcomes_) {
    report.counter({"postern_syncs_total", "Looks at an object."},
                   {{"kind", nameOf(what.first)}, {"result", what.second ? "ok" : "retry"}}, count);
  }
}

}  // namespace postern::tenant::sync
