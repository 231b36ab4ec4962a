#include "gateway/shared_watches/event_log.h"

#include <rapidcheck/gtest.h>

#include "base/testing.h"

namespace postern::gateway::shared_watches {
namespace {

Frame changeAt(uint64_t version, std::string name) {
  return {Frame::Kind::Change, version, std::move(name)};
}

// Adds what the watcher can read now. False if it is lost.
bool readOn(const EventLog& log, Position& position, std::vector<std::string>& seen) {
  for (;;) {
    const auto [frame, isLost] = log.next(position);
    if (!frame) return !isLost;
    seen.push_back(frame->bytes);
  }
}

// Watchers come with any version, and each upstream watch advances at its own pace.
RC_GTEST_PROP(EventLog, EveryWatcherSeesEachLaterEventOnceAndInOrder, ()) {
  std::vector<Frame> truth;
  for (uint64_t version = 1; truth.size() < 30; version += *rc::gen::inRange<uint64_t>(0, 3))
    truth.push_back(changeAt(version, std::to_string(truth.size())));
  truth.push_back(changeAt(100, "last"));
  const auto firstAfter = [&](uint64_t version) {
    return std::ranges::upper_bound(truth, version, {}, &Frame::version);
  };
  struct Watcher {
    uint64_t after;
    Position position;
    std::vector<std::string> seen;
  };
  EventLog log;
  std::vector<std::pair<EventLog::SegmentId, std::vector<Frame>::iterator>> upstreams;
  std::vector<Watcher> watchers;
  const auto advance = [&](auto& upstream) {
    auto& [segment, next] = upstream;
    if (next != truth.end() && !log.append(segment, *next++)) next = truth.end();
  };
  for (int step = 0; step < 120; ++step) {
    if (upstreams.empty() || *rc::gen::inRange(0, 8) == 0) {
      const auto after = *rc::gen::inRange<uint64_t>(0, 60);
      if (!log.covers(after)) upstreams.emplace_back(log.open(after), firstAfter(after));
      watchers.push_back({after, {after}});
    }
    advance(upstreams[*rc::gen::inRange<size_t>(0, upstreams.size())]);
    Watcher& one = watchers[*rc::gen::inRange<size_t>(0, watchers.size())];
    RC_ASSERT(readOn(log, one.position, one.seen));
  }
  for (auto& upstream : upstreams) {
    while (upstream.second != truth.end()) advance(upstream);
  }
  for (Watcher& one : watchers) {
    RC_ASSERT(readOn(log, one.position, one.seen));
    std::vector<std::string> expected;
    for (auto frame = firstAfter(one.after); frame != truth.end(); ++frame)
      expected.push_back(frame->bytes);
    RC_ASSERT(one.seen == expected);
  }
}

TEST(EventLog, KeepsRecentEventsAndAFewOldOnes) {
  TimeSource time;
  EventLog log;
  const auto segment = log.open(10);
  for (uint64_t version = 11; version <= 310; ++version)
    log.append(segment, changeAt(version, "x"));
  EXPECT_TRUE(log.covers(10));
  time.steady = time.steady.load() + EventLog::kShortestHistory + 1s;
  log.trim();
  EXPECT_FALSE(log.covers(209));
  EXPECT_TRUE(log.covers(210));
}

}  // namespace
}  // namespace postern::gateway::shared_watches
