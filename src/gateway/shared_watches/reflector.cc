#include "gateway/shared_watches/reflector.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "base/rate_limit.h"
#include "base/scope_exit.h"
#include "base/text.h"

namespace postern::gateway::shared_watches {
namespace {

using kube::cache::Event;

constexpr Duration kLengthOfWatch = 30min;
constexpr Duration kLengthOfBackfill = 10min;
constexpr size_t kMostBackfills = 8;
// The API server accepts any watch, and then at once sends the error if the version has expired.
constexpr Duration kTimeToRefuse = 100ms;
// So that the histories of all feeds cannot take what is left of the memory.
constexpr size_t kHistoryUnderPressure = size_t{256} * 1024;
// Asking again soon will not mend these.
constexpr std::array kLastingFaults{Fault::Invalid, Fault::Forbidden, Fault::NotFound,
                                    Fault::TooLarge};

// With the time that the API server takes to end it.
Task<Result<>> followFor(Duration length, http::Response watch, Upstream::Observer observer) {
  return withTimeout(length + 30s, "the watch",
                     Upstream::follow(std::move(watch), std::move(observer)));
}

}  // namespace

Reflector::Reflector(Upstream& upstream, Memory& memory) : upstream_(upstream), memory_(memory) {
  running_.spawnEssential("follows a shared watch", run());
}

Reflector::~Reflector() { endWatchers(); }

Task<Result<>> Reflector::untilCurrent() {
  if (isCurrent_) co_return {};
  if (Clock::now() < restsUntil_) co_return outcome_;
  isWanted_ = true;
  changed_.notify();
  for (const uint64_t before = attempts_; attempts_ == before;) co_await changed_.wait();
  if (outcome_ && !isCurrent_) co_return fail(Fault::Unavailable, "the watch has just ended");
  co_return outcome_;
}

// Only a watch that has run its time is resumed. After any other end etcd may have been restored,
// and an API server says nothing to a watch from a version that it has yet to reach.
Task<> Reflector::run() {
  for (Backoff backoff(100ms, 2s);;) {
    while (!isWanted_) co_await changed_.wait();
    const auto start = Clock::now();
    const Result<> followed = co_await listAndWatch();
    const bool wasCurrent = std::exchange(isCurrent_, false);
    isWanted_ = wasCurrent && watchers() > 0;
    if (!followed && (!wasCurrent || followed.error().fault != Fault::Broken))
      giveUp(followed.error());
    if (Clock::now() - start > 10s) backoff.reset();
    if (wasCurrent) co_await sleepFor(backoff.next());
  }
}

Task<Result<>> Reflector::listAndWatch() {
  CO_TRY_ASSIGN(Upstream::Listed listed, co_await upstream_.list());
  const EventLog::SegmentId segment = continueAt(listed.collection.version);
  listed_ = std::move(listed);
  kube::cache::Collection& collection = listed_.collection;
  Result<> state;
  const auto apply = [&](Event event, std::string_view frame) {
    if (!record(segment, collection.version, event, frame)) {
      state = fail(Fault::Conflict, "the API server cannot go on from {}", collection.version);
      return false;
    }
    collection.apply(memory_.items, std::move(event));
    if (memory_.held() > Memory::kMost) state = fail(Fault::TooLarge, "it has outgrown its memory");
    return state.has_value();
  };
  for (;;) {
    const auto start = Clock::now();
    CO_TRY_ASSIGN(auto watch, co_await upstream_.watch(collection.version, kLengthOfWatch));
    isCurrent_ = true;
    outcome_ = {};
    ++attempts_;
    changed_.notify();
    CO_TRY(co_await followFor(kLengthOfWatch, std::move(watch), apply));
    if (!state || Clock::now() - start < kLengthOfWatch - 10s) co_return state;
  }
}

// The watchers of the last attempt carry on if the API server still has what they have missed.
EventLog::SegmentId Reflector::continueAt(uint64_t version) {
  const uint64_t before = listed_.collection.version;
  const bool goesOn = present_ && version >= before && backfills_.size() < kMostBackfills;
  if (!goesOn) endWatchers();
  const EventLog::SegmentId segment = broadcast_->log.write()->open(version);
  if (goesOn && segment != present_) backfills_.spawn(backfill(present_.value(), before));
  if (segment != present_) presentSince_ = version;
  present_ = segment;
  return segment;
}

// A later version may be good where an earlier one has expired, so it does not join a backfill
// that may yet be refused.
Task<bool> Reflector::cover(uint64_t version) {
  while (backfillsInDoubt_ > 0 && version < presentSince_) co_await changed_.wait();
  if (!co_await untilCurrent()) co_return false;
  if (broadcast_->log->covers(version)) co_return true;
  if (backfills_.size() >= kMostBackfills || !memory_.hasRoomForNew(0)) co_return false;
  const EventLog::SegmentId segment = broadcast_->log.write()->open(version);
  backfills_.spawn(backfill(segment, version));
  co_return true;
}

Task<> Reflector::backfill(EventLog::SegmentId segment, uint64_t after) {
  Latch accepted;
  TaskSet doubting;
  doubting.spawn(doubtUntil(accepted));
  if (auto watch = co_await upstream_.watch(after, kLengthOfBackfill)) {
    accepted.open();
    const auto add = [&](const Event& event, std::string_view frame) {
      return record(segment, after, event, frame);
    };
    std::ignore = co_await followFor(kLengthOfBackfill, *std::move(watch), add);
  }
  broadcast_->log.write()->drop(segment);
  broadcast_->announce();
}

Task<> Reflector::doubtUntil(Latch& accepted) {
  ++backfillsInDoubt_;
  const ScopeExit settled([this] {
    --backfillsInDoubt_;
    changed_.notify();
  });
  co_await accepted.wait();
  co_await sleepFor(kTimeToRefuse);
}

// False if the segment takes no more.
bool Reflector::record(EventLog::SegmentId segment, uint64_t& version, const Event& event,
                       std::string_view frame) {
  if (event.verb == "ERROR") {
    broadcast_->log.write()->refuse(version, std::string(frame));
    return false;
  }
  const Frame::Kind kind = event.verb == "BOOKMARK" ? Frame::Kind::Bookmark : Frame::Kind::Change;
  const uint64_t its = event.document.object.version;
  version = std::max(version, its);
  const bool goesOn = broadcast_->log.write()->append(segment, {kind, its, std::string(frame)});
  trim();
  broadcast_->announce();
  return goesOn;
}

void Reflector::trim() {
  broadcast_->log.write()->trim(memory_.hasRoomForNew(0) ? EventLog::kMostBytes
                                                         : kHistoryUnderPressure);
  charge_.resize(broadcast_->log->memory() +
                 listed_.collection.items.size() * kube::cache::Collection::kMemoryOfReference);
}

// They are left with a log that stays empty, since versions may come again after a restore.
void Reflector::endWatchers() {
  backfills_.cancelAll();
  broadcast_->log.write()->clear();
  std::exchange(broadcast_, std::make_shared<Broadcast>())->announce();
}

void Reflector::giveUp(const Error& why) {
  endWatchers();
  listed_ = {};
  present_.reset();
  trim();
  const bool lasts = std::ranges::count(kLastingFaults, why.fault) > 0;
  // Anyone who may list can cause the other two, with a selector or a path.
  static RateLimit warnings(10, 1);
  if ((why.fault == Fault::Forbidden || why.fault == Fault::TooLarge) &&
      warnings.allows(Clock::now())) {
    log::warning("watches of {} go to the API server one by one: {}",
                 printable(upstream_.question().path, 200), why.message);
  }
  restsUntil_ = Clock::now() + (lasts ? Duration(1min) : 100ms);
  isWanted_ = false;
  outcome_ = fail(why);
  ++attempts_;
  changed_.notify();
}

}  // namespace postern::gateway::shared_watches
