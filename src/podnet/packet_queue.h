#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "base/bytes.h"
#include "base/time.h"

namespace postern::podnet {

// Packets that wait for one link, after FQ-CoDel (RFC 8290): flows take turns, and one whose
// packets keep waiting loses some, which tells its TCP to slow down. Does no I/O.
class PacketQueue {
 public:
  // Longer than CoDel's 5 ms, since the link below takes its bytes in batches.
  static constexpr Duration kTarget = 20ms;
  static constexpr Duration kInterval = 100ms;
  // By then, its sender has given a packet up.
  static constexpr Duration kLongestWait = 1s;

  // `capsules` are whole, and stay together.
  void push(uint32_t flow, Bytes capsules, Clock::time_point now);
  // Drops the oldest packets of the largest flows.
  void trimTo(size_t limit);
  // What to send next. Empty if nothing waits.
  Bytes take(Clock::time_point now);

  [[nodiscard]] size_t memory() const { return memory_; }
  // So far.
  [[nodiscard]] uint64_t dropped() const { return dropped_; }

 private:
  struct Run {
    Bytes capsules;
    Clock::time_point queued;
    size_t memory;
  };
  struct Flow {
    uint32_t bucket;
    std::list<Run> runs;
    size_t memory = 0;
    ptrdiff_t deficit = 0;
    Clock::time_point nextDrop = Clock::time_point::max();
    uint32_t drops = 0;  // Since its packets last waited less than the target.
  };
  using Flows = std::list<Flow>;

  Bytes takeFromNextFlow(Clock::time_point now);
  static bool isDropDue(Flow& flow, Duration waited, Clock::time_point now);
  Bytes takeOldest(Flows::iterator flow);
  void drop(Bytes& capsules, size_t most);

  Flows turns_;
  std::unordered_map<uint32_t, Flows::iterator> buckets_;
  size_t memory_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace postern::podnet
