#pragma once

#include <functional>
#include <string>

#include "async/task.h"
#include "server/config.h"

// server/ wires the lower folders into `postern server`, and starts and stops them in order. Shared
// state, such as the records and the routing table, lives on one loop, the control loop. Every loop
// has a Worker, which serves its own connections.

namespace postern::server {

// Called once the port is open. The second command holds the token itself.
using Announce = std::function<void(const std::string& joinCommand, const std::string& withToken)>;

// Runs a server, with the current loop as its control loop, until it is interrupted.
Task<Result<>> run(Config config, Announce announce);

}  // namespace postern::server
