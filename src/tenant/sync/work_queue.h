#pragma once

#include <deque>
#include <map>
#include <set>

#include "async/concurrency.h"
#include "base/metrics.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// Objects that need a look, each held once however often it is added. No two workers have the same
// one, and one that fails comes back after a growing pause.
class WorkQueue {
 public:
  using Work = std::function<Task<Result<>>(ObjectKey)>;

  void add(const ObjectKey& objectKey);
  void addAfter(const ObjectKey& objectKey, Duration pause);
  // For ever.
  Task<> run(Work work, size_t workers);

  Task<> untilNotRunning(ObjectKey objectKey);

  // Whether it was added again since its work began, so that what the work read may be old.
  [[nodiscard]] bool isWaiting(const ObjectKey& objectKey) const;
  // Whether it has failed for so long that someone should be told.
  [[nodiscard]] bool isStuck(const ObjectKey& objectKey) const;

  [[nodiscard]] json::Object describe() const;
  void report(metrics::Report& report) const;

 private:
  struct Entry {
    bool isWaiting = false;
    bool isRunning = false;
    std::optional<Clock::time_point> due;
    unsigned failures = 0;
    std::string failure;
  };

  Task<> workOn(const Work& work);
  Task<> releaseDelayed();
  void finish(const ObjectKey& objectKey, const Result<>& outcome);

  std::map<ObjectKey, Entry> entries_;
  std::deque<ObjectKey> ready_;
  std::set<std::pair<Clock::time_point, ObjectKey>> delayed_;
  Signal readied_;
  Signal rescheduled_;
  Signal finished_;
  size_t running_ = 0;
  std::map<std::pair<ObjectType, bool>, uint64_t> outcomes_;
};

}  // namespace postern::tenant::sync
