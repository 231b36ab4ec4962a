#pragma once

#include <deque>
#include <map>
#include <set>

#include "async/concurrency.h"
#include "base/metrics.h"
#include "tenant/sync/object_key.h"

namespace postern::tenant::sync {

// Subjects that need a look, each held once however often it is added. No two workers have the same
// one, and one that fails comes back after a growing pause.
class WorkQueue {
 public:
  using Work = std::function<Task<Result<>>(Subject)>;

  void add(const Subject& subject);
  void addAfter(const Subject& subject, Duration pause);
  // For ever.
  Task<> run(Work work, size_t workers);

  // Whether it was added again since its work began, so that what the work read may be old.
  [[nodiscard]] bool isWaiting(const Subject& subject) const;
  // Whether it has failed for so long that someone should be told.
  [[nodiscard]] bool isStuck(const Subject& subject) const;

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
  void finish(const Subject& subject, const Result<>& outcome);

  std::map<Subject, Entry> entries_;
  std::deque<Subject> ready_;
  std::set<std::pair<Clock::time_point, Subject>> delayed_;
  Signal readied_;
  Signal rescheduled_;
  size_t running_ = 0;
  std::map<std::pair<Topic, bool>, uint64_t> outcomes_;
};

}  // namespace postern::tenant::sync
