#pragma once

#include "agent/config.h"
#include "cli/doctor/report.h"

namespace postern::doctor {

// Walks the path from this node to each of its servers, as an agent with these options would. It
// writes no file, takes no lock, opens no tunnel, and asks the servers only what changes nothing.
Task<std::vector<Report>> checkAgent(agent::Config config);

}  // namespace postern::doctor
