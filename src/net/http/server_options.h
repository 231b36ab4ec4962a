#pragma once

#include <functional>
#include <string_view>

#include "async/concurrency.h"
#include "net/http/http2_session.h"

namespace postern::http {

struct ServerOptions {
  Http2Limits http2;  // Its idleness holds for HTTP/1.1 too.
  // How long one write of a response may wait for the client. An upgraded stream has no limit.
  Duration stall = 5min;
  // When it opens, connections abort what they are doing, and close in order.
  Latch* closing = nullptr;
  // What an HTTP/2 client is then told.
  std::string_view closingReason = "the server is stopping";
  // Whether a stream that has ended both ways may deliver its last bytes after its HTTP/2 client
  // has left, for up to `stall`.
  bool outlastsClient = true;
  // Runs beside an HTTP/2 connection, and closes that if it ends.
  std::function<Task<>(Http2Session&)> watch;

  [[nodiscard]] Task<> untilClosing() const {
    return closing != nullptr ? closing->wait() : forever();
  }
};

}  // namespace postern::http
