#include "gateway/shared_watches/event_log.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

namespace postern::gateway::shared_watches {
namespace {

// Another API server may still have those events.
constexpr Duration kLifeOfRefusal = 10s;
constexpr size_t kMostRefusals = 16;

size_t memoryOf(const Frame& frame) { return 2 * sizeof(Frame) + frame.bytes.size(); }

}  // namespace

EventLog::SegmentId EventLog::open(uint64_t after) {
  const bool isOlder = !segments_.empty() && after < segments_.front().after;
  if (!isOlder && !segments_.empty() && after == segments_.back().end()) return segments_.back().id;
  return segments_.insert(isOlder ? segments_.begin() : segments_.end(), {++opened_, after})->id;
}

bool EventLog::append(SegmentId id, Frame frame) {
  const auto segment = std::ranges::find(segments_, id, &Segment::id);
  if (segment == segments_.end()) return false;
  const auto later = std::next(segment);
  if (later != segments_.end() && frame.version > later->after) {
    later->frames.insert(later->frames.begin(), segment->frames.begin(), segment->frames.end());
    later->after = segment->after;
    later->memory += segment->memory;
    segments_.erase(segment);
    return false;
  }
  // An API server that lags behind the list sends nothing that is new.
  if (frame.version <= segment->after || frame.version < segment->end()) return true;
  segment->memory += memoryOf(frame);
  segment->frames.push_back(std::make_shared<const Frame>(std::move(frame)));
  segment->trim(kMostBytes);
  return true;
}

void EventLog::drop(SegmentId id) {
  const auto segment = std::ranges::find(segments_, id, &Segment::id);
  if (segment != segments_.end()) segments_.erase(segments_.begin(), std::next(segment));
}

void EventLog::refuse(uint64_t version, std::string frame) {
  if (refusals_.size() == kMostRefusals) refusals_.pop_back();
  refusals_.push_front(
      std::make_shared<const Frame>(Frame::Kind::Error, version, std::move(frame)));
}

void EventLog::trim(size_t mostBytes) {
  for (Segment& segment : segments_) segment.trim(mostBytes);
}

void EventLog::Segment::trim(size_t mostBytes) {
  const Clock::time_point oldest = Clock::now() - kShortestHistory;
  while (!frames.empty() && (frames.front()->version == after ||
                             (memory > mostBytes && frames.front()->version != end()) ||
                             (frames.size() > kFewestFrames && frames.front()->arrived < oldest))) {
    after = frames.front()->version;
    memory -= memoryOf(*frames.front());
    frames.pop_front();
  }
}

bool EventLog::covers(uint64_t version) const {
  Position position{version};
  return !next(position).isLost;
}

size_t EventLog::memory() const {
  size_t bytes = 0;
  for (const Segment& segment : segments_) bytes += segment.memory;
  return bytes;
}

SharedFrame EventLog::refusalOf(uint64_t version) const {
  const auto found = std::ranges::find(refusals_, version, &Frame::version);
  return found != refusals_.end() && Clock::now() - (*found)->arrived < kLifeOfRefusal ? *found
                                                                                       : nullptr;
}

EventLog::Next EventLog::next(Position& position) const {
  const auto holdsPosition = [&](const Segment& one) {
    return one.after < position.version ||
           (one.after == position.version && position.taken == Position::kAll);
  };
  const auto newestFirst = segments_ | std::views::reverse;
  const auto segment = std::ranges::find_if(newestFirst, holdsPosition);
  if (segment == newestFirst.end()) {
    SharedFrame refusal = refusalOf(position.version);
    return {refusal, refusal == nullptr};
  }
  const std::deque<SharedFrame>& frames = segment->frames;
  const auto same = std::ranges::equal_range(frames, position.version, {}, &Frame::version);
  for (auto frame = same.begin() + std::min<ptrdiff_t>(position.taken, std::ssize(same));
       frame != frames.end(); ++frame) {
    const uint64_t version = (*frame)->version;
    position = {version, version == position.version ? position.taken + 1 : 1};
    if ((*frame)->kind != Frame::Kind::Bookmark || *frame == frames.back()) return {*frame};
  }
  return {};
}

}  // namespace postern::gateway::shared_watches
