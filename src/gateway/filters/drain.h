#pragma once

#include "async/concurrency.h"
#include "gateway/chain.h"
#include "net/stream_drainer.h"

namespace postern::gateway::filters {

// Knows which requests and streams are under way, so that a stopping server can wait for them. The
// calls are that server's steps, in order.
class Drain {
 public:
  Task<http::Response> operator()(Exchange& exchange, Next next);

  // Has each client send its next request on a new connection.
  void sendClientsOn(bool on) { isLeaving_ = on; }
  // Those that come to an end: not watches, tunnels or links.
  Task<> untilNoStreams() { return streams_.untilNone(); }
  [[nodiscard]] bool hasStreams() const { return !streams_.isIdle(); }
  // Turns new requests away from now on, and ends once the short ones have been answered.
  Task<> finish();
  Task<> cutDials() { return dials_.cutWhenQuiet(); }

 private:
  Task<http::Response> serveDial(Exchange& exchange, Next next);

  bool isLeaving_ = false;
  bool refusing_ = false;
  WaitGroup underWay_;
  WaitGroup streams_;
  StreamDrainer dials_;
};

}  // namespace postern::gateway::filters
