#include "podnet/packet_queue.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "podnet/capsule.h"

namespace postern::podnet {
namespace {

// Flows share a bucket by chance, which bounds the search for the largest.
constexpr uint32_t kBuckets = 1024;
constexpr ptrdiff_t kQuantum = 16 * ptrdiff_t{1024};
// Small runs are joined up to this. A newcomer waits behind whatever has been taken.
constexpr size_t kLargestJoined = size_t{32} * 1024;
constexpr size_t kMemoryOfRun = 256;
constexpr size_t kEveryPacket = std::numeric_limits<size_t>::max();

}  // namespace

void PacketQueue::push(uint32_t flow, Bytes capsules, Clock::time_point now) {
  const auto [bucket, isNew] = buckets_.try_emplace(flow % kBuckets);
  if (isNew) bucket->second = turns_.insert(turns_.end(), {bucket->first, {}, 0, kQuantum});
  const size_t memory = capsules.size() + capsules.room().size() + kMemoryOfRun;
  bucket->second->runs.push_back({std::move(capsules), now, memory});
  bucket->second->memory += memory;
  memory_ += memory;
}

void PacketQueue::trimTo(size_t limit) {
  while (memory_ > limit) {
    const auto largest = std::ranges::max_element(turns_, {}, &Flow::memory);
    // An eighth at a time, so that a flood does not cost a search for each packet.
    for (const size_t enough = memory_ - largest->memory / 8; memory_ > enough;) {
      Bytes lost = takeOldest(largest);
      drop(lost, kEveryPacket);
    }
  }
}

Bytes PacketQueue::take(Clock::time_point now) {
  Bytes batch;
  while (batch.empty() && !turns_.empty()) batch = takeFromNextFlow(now);
  while (batch.size() < kLargestJoined && !turns_.empty())
    batch.append(takeFromNextFlow(now).view());
  return batch;
}

// Empty if all of it was dropped.
Bytes PacketQueue::takeFromNextFlow(Clock::time_point now) {
  while (turns_.front().deficit <= 0) {
    turns_.front().deficit += kQuantum;
    turns_.splice(turns_.end(), turns_, turns_.begin());
  }
  Flow& flow = turns_.front();
  const Run& oldest = flow.runs.front();
  const Duration waited = now - oldest.queued;
  const bool dropsOne = isDropDue(flow, waited, now);
  if (waited < kLongestWait) flow.deficit -= static_cast<ptrdiff_t>(oldest.capsules.size());
  Bytes capsules = takeOldest(turns_.begin());
  drop(capsules, waited >= kLongestWait ? kEveryPacket : dropsOne ? 1 : 0);
  return capsules;
}

// CoDel's rule (RFC 8289): once the wait has been too long for an interval, drop ever more often.
bool PacketQueue::isDropDue(Flow& flow, Duration waited, Clock::time_point now) {
  if (waited < kTarget || flow.runs.size() == 1) {
    flow.nextDrop = Clock::time_point::max();
    flow.drops = 0;
    return false;
  }
  flow.nextDrop = std::min(flow.nextDrop, now + kInterval);
  if (now < flow.nextDrop) return false;
  flow.nextDrop += std::chrono::duration_cast<Duration>(kInterval / std::sqrt(++flow.drops));
  return true;
}

// A flow goes with its last run.
Bytes PacketQueue::takeOldest(Flows::iterator flow) {
  Run run = std::move(flow->runs.front());
  flow->runs.pop_front();
  flow->memory -= run.memory;
  memory_ -= run.memory;
  if (flow->runs.empty()) {
    buckets_.erase(flow->bucket);
    turns_.erase(flow);
  }
  return std::move(run.capsules);
}

// From the front.
void PacketQueue::drop(Bytes& capsules, size_t most) {
  std::string_view rest = capsules.view();
  for (CapsuleReader reader; most > 0 && !rest.empty(); --most) {
    std::ignore = reader.next(rest);
    ++dropped_;
  }
  capsules.consume(capsules.size() - rest.size());
}

}  // namespace postern::podnet
