#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/config.h"
#include "async/concurrency.h"
#include "net/network.h"

namespace postern::agent {

// A link that drops large packets and does not tell their sender. Connections open and pings pass,
// and then the first full segment stalls everything behind it.
struct BlackHole {
  [[nodiscard]] std::string describe() const;

  bool isTowardsServer;
  uint16_t segment;  // A size that passes.
};

// Whether the first hop to the server is this machine, so that there is no link to try.
Task<bool> isOnLoopback(Network& network, Server server);

// Sends a large /ping, on connections of its own. It fails if no size of segment gets an answer.
// `patience` is how long each try may stall.
Task<Result<std::optional<BlackHole>>> findBlackHole(Network& network, Server server,
                                                     Duration patience = 5s);

// Keeps a network's segments small for as long as the way to the server needs that.
class BlackHoleWatch {
 public:
  explicit BlackHoleWatch(Network& network) : network_(network) {}

  // Looks for one in the background: at once, unless it has just done so.
  void check(Server server);
  // The connections that are open then still use large segments, and are to be dropped.
  Task<Error> untilFound();
  [[nodiscard]] const std::optional<BlackHole>& found() const { return found_; }

 private:
  Task<> checkWhileWanted();

  Network& network_;
  std::optional<Server> wanted_;
  std::optional<BlackHole> found_;
  Signal discovered_;
  TaskSet checking_;
};

}  // namespace postern::agent
