// postern-load's HTTP clients, for the gateway's benchmark. Each prints its figures as JSON.
#pragma once

#include "../flags.h"

namespace postern::load {

void runGet(Flags& flags);
void runProbe(Flags& flags);
void runFlood(Flags& flags);
void runWatch(Flags& flags);
void runReadSlowly(Flags& flags);

}  // namespace postern::load
