// Simulated agents that stay: they dial their loopback, and reconnect by the agent's own code.
#pragma once

#include <memory>
#include <vector>

#include "async/concurrency.h"
#include "net/http/endpoint.h"

namespace postern {

// Prints "tunnels N" when that number has changed. Each connection that an agent dials begins with
// the agent's number in eight digits, so that a target can tell which node a stream came through.
class Residents {
 public:
  Residents(Network& network, std::vector<Url> servers);

  // Ends once the new agent has its first tunnel.
  Task<> add(size_t number, tls::Context context);

 private:
  Task<> stay(size_t number, tls::Context context, std::shared_ptr<Latch> arrived);
  Task<> report();

  Network& network_;
  std::vector<Url> servers_;
  size_t tunnels_ = 0;
  TaskSet running_;
};

}  // namespace postern
