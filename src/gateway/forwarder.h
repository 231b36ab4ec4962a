#pragma once

#include "auth/call.h"
#include "gateway/settings.h"
#include "gateway/upstream/pool.h"

namespace postern::gateway {

// Sends a request to an API server as its caller.
class Forwarder {
 public:
  Forwarder(Pool& pool, Forwarding mode) : pool_(pool), mode_(mode) {}

  // `request` is the call's own, or a copy of it, and is rewritten.
  Task<Result<http::Response>> forward(const auth::Call& call, http::Request& request) const;

 private:
  Pool& pool_;
  Forwarding mode_;
};

// Makes a backend's response fit to pass on. After an upgrade request, only a 101 or an error is.
Result<http::Response> vetResponse(http::Response response, bool toUpgrade);

}  // namespace postern::gateway
