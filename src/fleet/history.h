#pragma once

#include <boost/flyweight.hpp>
#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/time.h"

// fleet/ remembers each node's recent tunnels, and says from those what is wrong with a node, since
// when, and what to do. The servers keep the histories on their own disks and send them to each
// other, so a flapping fleet costs etcd nothing.
namespace postern::fleet {

using Instant = std::chrono::sys_time<std::chrono::milliseconds>;
Instant instantNow();

// Why a tunnel ended.
enum class Loss : uint8_t {
  Unknown,
  AgentStopped,
  Silent,    // Nothing more came over its link.
  Closed,    // By the node's side, without notice.
  Replaced,  // The agent doubted it, and opened another.
  Expired,
  Dismissed,  // The node's key no longer counts.
  ServerStopped,
  ServerLost,
};
std::string_view nameOf(Loss loss);
// By the words in which a tunnel's end is reported.
Loss lossIn(std::string_view reason);

// A text that much of a fleet has alike, and so is held once.
using CommonText = boost::flyweight<std::string>;

// One start of a server.
struct Run {
  std::strong_ordering operator<=>(const Run&) const = default;

  CommonText server;
  Instant started;
};

// One tunnel. Only the server that holds it writes it, so of two copies the later revision is
// right.
struct Connection {
  [[nodiscard]] std::string host() const;

  Run run;
  Instant began;
  uint32_t revision = 0;
  uint32_t number = 0;  // How many came before it.
  std::string from;
  CommonText version;  // The agent's, if it says.
  std::chrono::seconds clockAhead{};
  Instant clockSince;
  std::optional<Instant> ended;  // When the node was last heard.
  Loss loss = Loss::Unknown;
  CommonText detail;
};

struct History {
  static constexpr size_t kMostConnections = 12;

  // What does not parse is left out, and texts are cut short.
  static History decode(const json::Value& value);
  [[nodiscard]] json::Object encode() const;

  // In any order, and any number of times, merging gives the same. True if it changed anything.
  bool merge(const History& other);

  // An agent tries several servers at once, and closes all tunnels but the first that is accepted.
  // Such a one's end is no loss. `one` must be among the connections.
  [[nodiscard]] bool isSpare(const Connection& one) const;
  // The newest that is no spare, or an older one that outlasted it. There must be one.
  [[nodiscard]] const Connection& last() const;

  std::vector<Connection> connections;  // Oldest first.
  // When a second agent last showed the node's key, and since when that has gone on.
  Instant duplicateSeen;
  Instant duplicateSince;
  std::string duplicateWarning;
};

// Times are milliseconds since 1970.
Instant instantAt(const json::Value& value, std::string_view pointer);
inline int64_t numberOf(Instant instant) { return instant.time_since_epoch().count(); }
Run runIn(const json::Value& value);

}  // namespace postern::fleet
