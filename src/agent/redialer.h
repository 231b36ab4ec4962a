#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "agent/config.h"
#include "async/concurrency.h"
#include "net/socket.h"

namespace postern::agent {

// Decides when an agent dials. A link that is down must be used the moment that it returns, and a
// server in trouble must be spared by ten thousand agents at once. Silence points to the link, and
// any answer, even a refusal, to the server.
class Redialer {
 public:
  using Dialled = Result<std::unique_ptr<Socket>>;
  using Dial = std::function<Task<Dialled>(HostPort)>;
  using Open = std::function<Task<Result<>>(Server)>;

  explicit Redialer(Dial dial) : dial_(std::move(dial)) {}

  // One round of attempts, each of which is to call dial(). It is urgent if streams wait for it.
  Task<Result<>> tryServers(std::vector<Server> servers, bool isUrgent, Open open);
  // In an urgent round, it keeps knocking at the last tunnel's address until that answers.
  Task<Dialled> dial(HostPort server, HostPort firstHop);
  // `address` is that of its first hop.
  void noteTunnel(HostPort server, HostPort address);

  // Ends the round that is under way, and has the next follow at once.
  void startOver(Error why);
  // The failures so far say nothing about the next attempt.
  void forgetFailures() { backoff_.reset(); }
  // After a round that failed, or a loss. Tunnels that lasted for `sound` clear the back-off.
  Duration nextPause(Duration sound);

 private:
  Task<Result<>> failOnceVoid();
  Task<Dialled> insist(HostPort firstHop);

  Dial dial_;
  Backoff backoff_{500ms, 15s};
  std::optional<Clock::time_point> connectedSince_;
  HostPort lastServer_;
  HostPort lastAddress_;

  // Of the latest round.
  bool isUrgent_ = false;
  bool hasAnswer_ = false;
  std::optional<Error> whyVoid_;
  Signal voided_;
};

}  // namespace postern::agent
