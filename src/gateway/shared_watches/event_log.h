#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <list>
#include <memory>
#include <string>

#include "base/time.h"

namespace postern::gateway::shared_watches {

// One event, as the API server framed it.
struct Frame {
  enum class Kind : uint8_t { Change, Bookmark, Error };

  Kind kind = Kind::Change;
  uint64_t version = 0;
  std::string bytes;
  Clock::time_point arrived = Clock::now();
};
using SharedFrame = std::shared_ptr<const Frame>;

// How far a watcher has come. Objects that expire together share a version.
struct Position {
  static constexpr uint32_t kAll = std::numeric_limits<uint32_t>::max();

  uint64_t version = 0;
  uint32_t taken = kAll;  // Of that version's frames.
};

// The recent events of one question. Watchers hold only a position in it, so they cost it nothing,
// however slow they are.
//
// A segment is the gapless run of events that one upstream watch has brought. The last follows the
// present. One before it serves callers who come with an older version, and is joined to the next
// as it gets there.
class EventLog {
 public:
  using SegmentId = uint64_t;

  // As in the API server's watch cache, but for the size.
  static constexpr Duration kShortestHistory = 75s;
  static constexpr size_t kFewestFrames = 100;
  static constexpr size_t kMostBytes = size_t{16} << 20;

  // The version must be before the first segment, or not before the end of the last, which it then
  // continues if it can.
  SegmentId open(uint64_t after);
  // False once the segment is gone, or has reached the next one.
  bool append(SegmentId id, Frame frame);
  // Ends the segment, those before it, which could now never catch up, and the watchers in them.
  void drop(SegmentId id);
  void clear() { segments_.clear(); }
  // For a while, whoever watches from the version gets the API server's error.
  void refuse(uint64_t version, std::string frame);
  void trim(size_t mostBytes = kMostBytes);

  // Whether a watch may start from the version.
  [[nodiscard]] bool covers(uint64_t version) const;
  [[nodiscard]] size_t memory() const;

  struct Next {
    SharedFrame frame;    // Null if there is none yet.
    bool isLost = false;  // The events after the position are not here.
  };
  // Moves the position past the frame. A bookmark that has been overtaken is left out.
  Next next(Position& position) const;

 private:
  struct Segment {
    [[nodiscard]] uint64_t end() const { return frames.empty() ? after : frames.back()->version; }
    void trim(size_t mostBytes);

    SegmentId id;
    uint64_t after;
    std::deque<SharedFrame> frames;
    size_t memory = 0;
  };

  [[nodiscard]] SharedFrame refusalOf(uint64_t version) const;

  std::list<Segment> segments_;  // Oldest first.
  std::deque<SharedFrame> refusals_;
  SegmentId opened_ = 0;
};

}  // namespace postern::gateway::shared_watches
