#pragma once

#include <functional>

#include "net/http/http2_session.h"

namespace postern::tunnel::native {

// Finds a dead link long before a tunnel's pings would, while the tunnel has streams. It asks the
// kernel whether TCP's retransmissions go unanswered, which costs no bytes and is not misled by a
// long queue. So it sees only as far as the TCP connection goes, and not past a proxy.
//
// It reports a stall that has lasted for `patience`, and the end of that stall. It never ends.
using CountStreams = size_t (http::Http2Session::*)() const;
Task<> watchLink(http::Http2Session& session, CountStreams count, Duration patience,
                 std::function<void(bool isStalled)> report);

}  // namespace postern::tunnel::native
