#pragma once

#include <functional>
#include <string>

#include "async/task.h"
#include "server/config.h"

// server/ wires the lower folders into `postern server`, and starts and stops them in order. One
// loop, the control loop, decides: it alone changes the records and the directory. Each other loop
// has a Worker, and those carry all the traffic.

namespace postern::server {

// Called once the port is open. The second command holds the token itself.
using Announce = std::function<void(const std::string& joinCommand, const std::string& withToken)>;

// Runs a server, with the current loop as its control loop, until it is interrupted.
Task<Result<>> run(Config config, Announce announce);

}  // namespace postern::server
