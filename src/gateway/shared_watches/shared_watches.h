#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "auth/call.h"
#include "gateway/forwarder.h"
#include "gateway/shared_watches/access_monitor.h"
#include "gateway/shared_watches/feeds.h"

// gateway/shared_watches/ spares the API server from sending one event to every node. Callers who
// ask the same Question share a Feed, which lists and watches once on the control loop, and each
// worker sends its bytes on. Whatever a feed cannot answer as the API server would goes there.

namespace postern::gateway::shared_watches {

// One worker's way to the feeds.
class SharedWatches {
 public:
  // All must outlive it, and it must outlive its responses.
  SharedWatches(Feeds& feeds, const Settings& settings, const auth::Authorizer& authorizer,
                const Forwarder& forwarder);

  // Nothing if the call is not one to share.
  [[nodiscard]] std::optional<Read> readOf(const auth::Call& call) const;
  // From a feed if it can, and otherwise from the API server.
  Task<Result<http::Response>> serve(auth::Call& call, Read read);
  void report(metrics::Report& report) const;

 private:
  http::Response respond(const auth::Call& call, const Read& read, Start start);

  Feeds& feeds_;
  const std::vector<Resource>& resources_;
  const auth::Authorizer& authorizer_;
  const Forwarder& forwarder_;
  AccessMonitor monitor_;
  uint64_t fromStore_ = 0;
  uint64_t forwarded_ = 0;
};

}  // namespace postern::gateway::shared_watches
