// Many agents in one process, with real joins and real tunnels and nothing on disk.
#pragma once

#include "memory_links.h"
#include "options.h"

namespace postern::swarm {

// Prints "joined N", waits for a line, prints "connected N", and holds on until its input ends.
// Residents ask only for the certificates that they use, and print their Tally when it has changed.
// They obey the lines "restart", for their watches, and "cut", for links in memory.
//
// It runs a loop on this thread. With `accept`, the tunnels are in memory. Gives the exit status.
int run(Flags flags, MemoryLinks::Accept accept = {});

}  // namespace postern::swarm
