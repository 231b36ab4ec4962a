#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "agent/tunnels.h"
#include "api_cache/node/link.h"
#include "async/concurrency.h"
#include "memory_links.h"
#include "options.h"
#include "tally.h"

namespace postern::swarm {

std::string nameOfNode(size_t number);

// A simulated node that stays: it dials its loopback, holds its watches, and on sockets reconnects
// by the agent's own code. Each connection that it dials begins with its number in eight digits, so
// that a target can tell which node a stream came through.
class Resident {
 public:
  // What all have in common. It outlives them.
  struct Shared {
    const Options& options;
    Network& network;
    MemoryLinks* links;  // Null if the tunnels take sockets.
    Tally tally;
  };
  // Makes a new one for a program, which then resumes only its own TLS sessions.
  using Contexts = std::function<Result<tls::Context>(Program)>;

  Resident(Shared& shared, size_t number, Contexts contexts);

  // Ends once it has its first tunnel, and has begun to list.
  Task<> start();
  // As if the kubelet and kube-proxy had restarted.
  void restartWatches();

 private:
  Task<> stayOnSockets();
  Task<> stayInMemory();
  agent::Tunnels::Observer observer();
  void noteTunnelEnded();
  [[nodiscard]] bool takesChannel(Program program) const;
  kube::Api::Sender senderOf(Program program);
  Task<Result<http::Response>> sendOnChannel(http::Request request);
  [[nodiscard]] const Url& home(size_t index) const;

  Shared& shared_;
  size_t number_;
  std::string name_ = nameOfNode(number_);
  Contexts contexts_;
  api_cache::Link channel_{api_cache::Mode::Off};
  bool hasTunnel_ = false;
  bool serverHasChannels_ = false;
  Latch arrived_;
  std::map<Program, kube::Api::Sender> senders_;
  TaskSet staying_;
  TaskSet watching_;
};

}  // namespace postern::swarm
