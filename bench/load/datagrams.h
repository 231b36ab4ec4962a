// UDP datagrams from the target to the client, which a stream between them starts and stops.
#pragma once

#include <cstdint>

#include "protocol.h"
#include "route.h"
#include "socket.h"

namespace postern::load {

// The client's part. Returns how many arrive in a second. The route must have no proxy.
double datagramRate(const Route& route, Window window, uint16_t size);

// The target's part: it sends as fast as it can, however many are lost.
void sprayDatagrams(const Socket& stream, Window window);

}  // namespace postern::load
