// The two ends of a bulk stream. The client and the target each play both.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "protocol.h"
#include "socket.h"

namespace postern::load {

// A block of bytes to send.
std::span<const std::byte> filler();

// Writes until the stream breaks, is closed for writing, or stands still for a minute.
void flood(const Socket& socket);

// Reads until the window has passed.
Transfer meter(const Socket& socket, Window window);

// Reads to end of input, and returns the count.
uint64_t drain(const Socket& socket);

}  // namespace postern::load
