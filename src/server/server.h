#pragma once

#include <functional>
#include <memory>
#include <string>

#include "async/task.h"
#include "net/stream.h"
#include "server/config.h"

// server/ wires the lower folders into `postern server`, and starts and stops them in order. One
// loop, the control loop, decides: it alone changes the records and the directory. Each other loop
// has a Worker, and those carry all the traffic.

namespace postern::server {

// What a server tells its program once the port is open.
struct Listening {
  std::string joinCommand;
  std::string joinCommandWithToken;
  // Serves a connection that is no socket as if the port had accepted it, on any worker's loop. It
  // may be called from any thread while the server runs.
  std::function<void(std::unique_ptr<Stream>, HostPort from)> accept;
};
using Announce = std::function<void(const Listening&)>;

// Runs a server, with the current loop as its control loop, until it is interrupted.
Task<Result<>> run(Config config, Announce announce);

}  // namespace postern::server
