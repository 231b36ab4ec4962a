#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "fleet/history.h"

namespace postern::fleet {

// Many nodes that were lost at once, and are still away.
struct Outage {
  enum class Kind : uint8_t { Address, Server };

  // The same for each of its nodes.
  [[nodiscard]] std::string id() const;

  Kind kind;
  std::string place;
  Instant since;
  size_t nodes;
  // The server itself ended, and `since` is when it had started. Its tunnels' ends may differ.
  bool isOfRun = false;
};

// Counts nodes by where and when their last tunnel ended, so that finding a node's outage looks at
// no other node.
class Outages {
 public:
  static constexpr size_t kFewestNodes = 3;

  // A node's last connection, as it is stored. It must be removed before it changes.
  void add(const Connection& last) { count(last, 1); }
  void remove(const Connection& last) { count(last, -1); }

  // With the end that it has been given if its server is lost.
  [[nodiscard]] std::optional<Outage> of(const Connection& last) const;

 private:
  // By the start of each period in which any ended.
  using Periods = std::map<Instant, ptrdiff_t>;

  void count(const Connection& last, ptrdiff_t change);
  static Outage around(Outage::Kind kind, const std::map<std::string, Periods>& places,
                       const std::string& place, Instant time);
  // Of all its runs.
  [[nodiscard]] size_t heldBy(const std::string& server) const;

  std::map<std::string, Periods> byAddress_;
  std::map<std::string, Periods> byServer_;
  std::map<Run, ptrdiff_t> held_;  // Still open, or ended only by their server's stop.
};

}  // namespace postern::fleet
