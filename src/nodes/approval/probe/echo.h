#pragma once

#include <string>

#include "net/listener.h"

namespace postern::probe {

// Tells each caller, in one line of JSON, whom it reached and what its address looks like from
// here. Reads nothing, and never ends.
Task<> echo(Listener& listener, std::string name);

}  // namespace postern::probe
