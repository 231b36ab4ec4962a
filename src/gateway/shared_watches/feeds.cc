#include "gateway/shared_watches/feeds.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "async/cross_loop.h"

namespace postern::gateway::shared_watches {

Feeds::Feeds(kube::Api& api) : api_(api) {
  background_.spawnEssential("closes unused shared watches", closeUnused());
}

Task<Result<Start>> Feeds::start(Read read, std::string user, bool isHeadSent) {
  return runOn(loop_, std::bind_front(&Feeds::startHere, this, std::move(read), std::move(user),
                                      isHeadSent));
}

Task<Result<Start>> Feeds::startHere(Read read, std::string user, bool isHeadSent) {
  if (!feeds_.contains(read.question)) {
    if (!makeRoomFor(user)) co_return fail(Fault::Busy, "there are too many shared watches");
    feeds_[read.question] = {std::make_shared<Feed>(api_, memory_, encoder_, read.question), user};
  }
  Entry& entry = feeds_.at(read.question);
  entry.lastUsed = Clock::now();
  const std::shared_ptr<Feed> feed = entry.feed;
  co_return co_await feed->start(read, isHeadSent);
}

bool Feeds::makeRoomFor(const std::string& user) {
  const auto isOwn = [&](const auto& one) { return one.second.opener == user; };
  const bool hasItsShare =
      std::cmp_greater_equal(std::ranges::count_if(feeds_, isOwn), kMostOfOneUser);
  if (!hasItsShare && feeds_.size() < kMost) return true;
  // The least watched goes, so that a few callers cannot keep a fleet's question out.
  const auto worth = [&](const auto& one) {
    const auto& [feed, opener, lastUsed] = one.second;
    return std::tuple(feed.use_count() > 1 || (hasItsShare && !isOwn(one)), feed->watchers(),
                      lastUsed);
  };
  const auto spare = std::ranges::min_element(feeds_, {}, worth);
  const auto [isOutOfReach, watchers, lastUsed] = worth(*spare);
  if (isOutOfReach || (watchers > 0 && (hasItsShare || !evictions_.allows(Clock::now()))))
    return false;
  feeds_.erase(spare);
  return true;
}

Task<> Feeds::closeUnused() {
  for (;; co_await sleepFor(kLongestUnused / 8)) {
    for (auto& [question, entry] : feeds_) {
      if (entry.isInUse()) entry.lastUsed = Clock::now();
      entry.feed->trim();
    }
    std::erase_if(feeds_, [](const auto& one) {
      return Clock::now() - one.second.lastUsed >= kLongestUnused;
    });
  }
}

void Feeds::report(metrics::Report& report) const {
  size_t watches = 0;
  for (const auto& [question, entry] : feeds_) watches += entry.feed->upstreamWatches();
  report.gauge({"postern_shared_upstream_watches", "The API server's watches that callers share."},
               {}, watches);
  report.gauge({"postern_shared_watch_memory_bytes", "Their objects, events and lists."}, {},
               memory_.held());
}

}  // namespace postern::gateway::shared_watches
