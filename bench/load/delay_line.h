// A long link for kernels without netem: two tun devices, and a queue each way between them.
#pragma once

#include <string>

#include "socket.h"

namespace postern::load {

// Makes a tun device, which lasts as long as the result. It may be moved to another namespace.
// With `whole_segments` the kernel hands over up to 64 KiB of TCP at once, so the line takes little
// CPU from the programs being measured.
Descriptor openTun(const std::string& name, bool whole_segments);

// Passes each packet from one device to the other after `delay`, in order, until the process is
// ended. `loss` is the chance that it drops one.
[[noreturn]] void delayPackets(const Descriptor& from, const Descriptor& to, Clock::duration delay,
                               double loss);

}  // namespace postern::load
