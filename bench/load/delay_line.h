// A long link for kernels without netem: two tun devices, and a queue each way between them.
#pragma once

#include <string>

#include "socket.h"

namespace postern::load {

// Makes a tun device, which lasts as long as the result. It may be moved to another namespace.
Descriptor openTun(const std::string& name);

// Passes each packet from one device to the other after `delay`, in order and without loss, until
// the process is ended.
[[noreturn]] void delayPackets(const Descriptor& from, const Descriptor& to, Clock::duration delay);

}  // namespace postern::load
