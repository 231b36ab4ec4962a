// What the client and the target say to each other. One port serves every measure, so a tunnel
// needs a single forwarding rule, and only the half-close check relies on half-close.
#pragma once

#include <cstdint>

#include "socket.h"

namespace postern::load {

enum class Service : uint8_t {
  Echo,     // Returns every byte, the request included.
  Source,   // Writes until the stream breaks, and never reads.
  Sink,     // Reads, and answers with a Transfer once the window has passed.
  Tally,    // Reads to end of input, then answers with the count as a uint64_t.
  Ticker,   // Sends ticks for the window's length.
  Timer,    // Prints the ticks that arrive within the window's length.
  Sprayer,  // Reads a UDP port and a size, each a uint16_t, and sends datagrams until the end.
};

// The part of a run that counts: `length`, after `warmup` has let windows and buffers grow.
struct Window {
  Clock::duration warmup{};
  Clock::duration length{};
};

// The first bytes of every stream.
struct Request {
  Service service = Service::Echo;
  Window window;
};

// A bulk stream as its receiver saw it. The sender cannot tell arrived bytes from buffered ones.
struct Transfer {
  uint64_t bytes = 0;           // All of them, the warm-up's too.
  double bytes_per_second = 0;  // Within the window.
};

}  // namespace postern::load
