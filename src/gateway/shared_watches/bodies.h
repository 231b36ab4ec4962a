#pragma once

#include <memory>

#include "gateway/shared_watches/access_monitor.h"
#include "gateway/shared_watches/feed.h"
#include "net/stream.h"

// The bodies of the responses. They refer to bytes that all callers share, and copy only what they
// are about to send.
namespace postern::gateway::shared_watches {

std::unique_ptr<Source> listBody(SharedSnapshot list);

class WatchBody final : public Source {
 public:
  // The monitor must outlive it.
  WatchBody(const Read& read, AccessMonitor& monitor, auth::SharedUser user,
            const kube::RequestInfo& access);

  // Call one of these, once.
  void begin(Start start);
  void beginLater(Task<Result<Start>> start);

  Task<Result<Bytes>> read() override;

 private:
  Task<> awaitStart(Task<Result<Start>> start);
  Task<bool> untilNews();
  Bytes takeReady();
  bool takeFrame();
  Bytes partingBookmark();

  Clock::time_point deadline_;
  Timer timer_;  // Whatever else ends the watch notifies it too.
  AccessMonitor::Grant grant_;
  bool takesBookmarks_;
  bool hasEnded_ = false;
  bool hasFailed_ = false;

  kube::cache::Type type_;
  std::shared_ptr<Broadcast> events_;
  std::shared_ptr<Broadcast::Audience> audience_;
  uint64_t after_ = 0;
  Position position_;
  std::shared_ptr<const void> sending_;  // Owns `unsent_`.
  std::string_view unsent_;
  Task<> starting_;
};

}  // namespace postern::gateway::shared_watches
