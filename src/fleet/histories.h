#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "async/loop.h"
#include "fleet/history.h"
#include "fleet/outages.h"
#include "routing/tunnel_registry.h"

namespace postern::fleet {

// Every node's history, as this server has seen it and the others have told it. Lives on the
// control loop, and does no I/O.
class Histories {
 public:
  // A server that has not been heard for three of these counts as lost.
  static constexpr Duration kHeartbeat = 2s;
  static constexpr size_t kMostNodes = 400'000;

  explicit Histories(Run own) : own_(std::move(own)) { beat(); }

  // Of this server's tunnels.
  void note(const std::string& node, const routing::TunnelEvent& event);
  void forget(const std::string& node);
  // Notes that this server still runs, and which others have stopped saying so.
  void beat();
  // Forgets a few at each call whose nodes are gone.
  void sweep(const std::function<bool(const std::string& node)>& isKnown);

  // A tunnel that its lost server never saw end is given that server's last sign of life.
  [[nodiscard]] History of(const std::string& node) const;
  [[nodiscard]] const Outages& outages() const { return outages_; }

  // For the disk and for other servers, each of which keeps its own cursor.
  struct Cursor {
    uint64_t change = 0;
    std::map<Run, Instant> runs;
  };
  struct Line {
    std::string key;
    std::string text;
  };
  // Each node is told once, however often it has changed.
  std::vector<Line> changesAfter(Cursor& cursor, size_t most) const;
  [[nodiscard]] uint64_t changeCount() const { return changeCount_; }
  enum class From : uint8_t { Disk, Server };
  void merge(const json::Value& line, From from);

  // With no name if any node's diagnosis may have changed.
  std::function<void(const std::string& node)> onChange = [](const std::string&) {};
  // With the key of a line that is no longer so.
  std::function<void(const std::string& key)> onForget = [](const std::string&) {};
  Signal changed;

 private:
  struct Entry {
    History history;
    uint64_t change = 0;
  };
  struct Life {
    Instant lastAlive;
    std::optional<Clock::time_point> lastHeard;  // From itself, while it counts as running.
  };
  using Entries = std::map<std::string, Entry>;

  void update(const std::string& node, const History& news);
  void open(const std::string& node, const tunnel::Tunnel& tunnel);
  void noteDuplicate(const std::string& node, const std::string& warning);
  [[nodiscard]] const History& stored(const std::string& node) const;

  Run own_;
  Entries entries_;
  std::map<uint64_t, Entries::const_iterator> byChange_;
  uint64_t changeCount_ = 0;
  std::map<Run, Life> runs_;
  std::unordered_map<const tunnel::Tunnel*, Instant> open_;  // When each began.
  Outages outages_;
  std::string lastSwept_;
};

}  // namespace postern::fleet
