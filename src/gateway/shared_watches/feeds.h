#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/metrics.h"
#include "base/rate_limit.h"
#include "gateway/shared_watches/feed.h"

namespace postern::gateway::shared_watches {

// The feeds of a whole process, on the loop that makes this. Each is opened by its first caller,
// and closed some time after its last.
class Feeds {
 public:
  static constexpr size_t kMost = 256;
  static constexpr size_t kMostOfOneUser = 16;
  static constexpr Duration kLongestUnused = 2min;

  // `api` must outlive it.
  explicit Feeds(kube::Api& api);

  // From any loop.
  Task<Result<Start>> start(Read read, std::string user, bool isHeadSent = false);
  void report(metrics::Report& report) const;

 private:
  struct Entry {
    [[nodiscard]] bool isInUse() const { return feed.use_count() > 1 || feed->watchers() > 0; }

    std::shared_ptr<Feed> feed;
    std::string opener;
    Clock::time_point lastUsed;
  };

  Task<Result<Start>> startHere(Read read, std::string user, bool isHeadSent);
  bool makeRoomFor(const std::string& user);
  Task<> closeUnused();

  Loop& loop_ = Loop::current();
  kube::Api& api_;
  Memory memory_;
  HelperPool encoder_{"lists that wait to be encoded", 1, 4 * kMost};
  std::map<Question, Entry> feeds_;
  RateLimit evictions_{8, 1};
  TaskSet background_;
};

}  // namespace postern::gateway::shared_watches
