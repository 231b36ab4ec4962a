// A trickle in one direction only, whose receiver tells when each part of it arrived.
#pragma once

#include "socket.h"

namespace postern::load {

// Sends the time, twenty times a second, for `length`.
void sendTicks(const Socket& socket, Clock::duration length);

// Prints "tick SENT ARRIVED" for each, in seconds of the machine's monotonic clock, for `length`.
void printTicks(const Socket& socket, Clock::duration length);

}  // namespace postern::load
