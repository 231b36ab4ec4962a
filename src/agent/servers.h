#pragma once

#include <memory>
#include <vector>

#include "agent/config.h"
#include "agent/local_port.h"
#include "net/network.h"

namespace postern::agent {

// What an agent keeps of its servers from one run to the next.
struct Remembered {
  std::vector<HostPort> servers;
  uint16_t localPort = 0;
  uint16_t formerLocalPort = 0;  // It was once found taken. A running kubelet may still dial it.
};

// What the kubeconfigs name.
struct KubeletsWay {
  Url url;
  std::string_view authorities;  // A file in the agent's folder.
};

// The servers that an agent was given or has learned, which of them it uses, and the local port
// that leads there.
class Servers {
 public:
  Servers(Network& network, const Config& config)
      : network_(network), config_(config), current_(config.servers.front()) {}

  // Opens the local port, if there is to be one.
  Result<> start(const Remembered& remembered);
  // Whether that changed what is to be remembered. An empty list teaches nothing.
  bool learn(std::vector<HostPort> addresses);
  [[nodiscard]] Remembered toRemember() const;

  // Those that it was given come first.
  [[nodiscard]] std::vector<Server> all() const;
  [[nodiscard]] bool areSeveral() const {
    return config_.servers.size() > 1 || learned_.size() > 1;
  }
  [[nodiscard]] const Server& current() const { return current_; }
  void use(Server server) { current_ = std::move(server); }
  void moveOn();

  [[nodiscard]] KubeletsWay wayForKubelet() const;
  // As LocalPort's.
  void resetLocalConnections(Clock::time_point openedBy);
  void testLocalConnections();
  void closeLocalPort();

 private:
  Result<> openLocalPort(uint16_t port);
  void openAnyLocalPort(const Remembered& remembered);
  Task<Result<std::unique_ptr<Stream>>> dialAny();

  Network& network_;
  const Config& config_;
  std::vector<HostPort> learned_;
  Server current_;
  std::unique_ptr<LocalPort> port_;
  uint16_t formerPort_ = 0;
};

}  // namespace postern::agent
