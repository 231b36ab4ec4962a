// The far end of every stream: it provides the services of protocol.h.
#pragma once

#include "socket.h"

namespace postern::load {

// Serves until the process is ended.
[[noreturn]] void serveTarget(const Listener& listener);

}  // namespace postern::load
