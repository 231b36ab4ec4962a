#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "async/concurrency.h"
#include "gateway/shared_watches/broadcast.h"
#include "gateway/shared_watches/upstream.h"

namespace postern::gateway::shared_watches {

// Keeps one question's collection and its event log in step with the API server, for as long as
// anyone wants them. When it cannot, it ends the watchers, so that none takes silence for calm.
class Reflector {
 public:
  // Both must outlive it.
  Reflector(Upstream& upstream, Memory& memory);
  ~Reflector();

  // Waits for the outcome of an attempt, unless the last has only just failed.
  Task<Result<>> untilCurrent();
  // Whether the log has, or is now getting, the events after the version.
  Task<bool> cover(uint64_t version);
  void trim();

  // While it is current.
  [[nodiscard]] const Upstream::Listed& listed() const { return listed_; }
  [[nodiscard]] const std::shared_ptr<Broadcast>& broadcast() const { return broadcast_; }
  [[nodiscard]] long watchers() const { return broadcast_.use_count() - 1; }
  [[nodiscard]] size_t upstreamWatches() const { return backfills_.size() + (isCurrent_ ? 1 : 0); }

 private:
  Task<> run();
  Task<Result<>> listAndWatch();
  EventLog::SegmentId continueAt(uint64_t version);
  Task<> backfill(EventLog::SegmentId segment, uint64_t after);
  Task<> doubtUntil(Latch& accepted);
  bool record(EventLog::SegmentId segment, uint64_t& version, const kube::cache::Event& event,
              std::string_view frame);
  void endWatchers();
  void giveUp(const Error& why);

  Upstream& upstream_;
  Memory& memory_;
  Charge charge_{memory_, 0};
  std::shared_ptr<Broadcast> broadcast_ = std::make_shared<Broadcast>();
  Upstream::Listed listed_;
  std::optional<EventLog::SegmentId> present_;  // The segment that ends at the collection.
  uint64_t presentSince_ = 0;
  size_t backfillsInDoubt_ = 0;

  bool isCurrent_ = false;
  bool isWanted_ = false;
  uint64_t attempts_ = 0;
  Result<> outcome_;
  Clock::time_point restsUntil_;
  Signal changed_;
  TaskSet backfills_;
  TaskSet running_;
};

}  // namespace postern::gateway::shared_watches
