#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/keys_after.h"
#include "base/published.h"
#include "tunnel/tunnel.h"

namespace postern::routing {

// Where tunnels are used in turn: whether a choice counts as one, or only shows whose it is.
enum class Turn : uint8_t { Take, Peek };

// Several times the longest pause of an agent that is refused.
constexpr Duration kLifeOfDuplicateWarning = 2min;

// What a node's history is made of. A tunnel that stalls counts as ended, until it answers again.
struct TunnelEvent {
  enum class Kind : uint8_t { Opened, Ended, Versioned, Timed, Duplicated };

  Kind kind;
  const tunnel::Tunnel* tunnel = nullptr;  // Null for a duplicate.
  std::string text;  // Why it ended, its agent's version, or the warning of a duplicate.
  std::chrono::seconds clockAhead{};
};
using TunnelObserver = std::function<void(const std::string& node, const TunnelEvent&)>;

// Which nodes have a tunnel.
class TunnelRegistry {
 public:
  // `absence` says why a node that has never had a tunnel has none.
  explicit TunnelRegistry(std::string_view absence, size_t mostPerNode = 2)
      : absence_(absence), mostPerNode_(mostPerNode) {}

  // New streams use the newest tunnel. The one before may finish its own; any older is ended.
  void add(const std::string& node, std::shared_ptr<tunnel::Tunnel> tunnel);
  void remove(const std::string& node, const tunnel::Tunnel& tunnel, const std::string& why);
  // While its link does not answer, a tunnel is held but not found.
  void noteStall(const std::string& node, tunnel::Tunnel& tunnel, bool isStalled);
  void noteFailure(const std::string& node, std::string why) {
    entries_[node].lastEnd = std::move(why);
  }
  // Two machines have shown the node's key. The warning lapses unless it is repeated.
  void noteDuplicate(const std::string& node, std::string warning);
  // Empty if there is none.
  [[nodiscard]] std::string duplicateWarning(const std::string& node) const;
  // For a node whose record is gone.
  void forget(const std::string& node);

  // The error says when the last tunnel ended, why, and how long the node has been away.
  [[nodiscard]] Result<std::shared_ptr<tunnel::Tunnel>> find(const std::string& node) const;

  [[nodiscard]] size_t connectedNodes() const { return connected_; }
  // As keysAfter(), of those that have ever had a tunnel.
  [[nodiscard]] std::vector<std::string> nodesAfter(const std::string& node, size_t count) const {
    return keysAfter(entries_, node, count);
  }
  // Oldest first. Good until the registry changes.
  [[nodiscard]] std::span<const std::shared_ptr<tunnel::Tunnel>> tunnelsOf(
      const std::string& node) const;
  // Or stalled. The clock's beginning if none has.
  [[nodiscard]] Clock::time_point lastEnded(const std::string& node) const;
  void forEach(const std::function<void(const std::string& node, tunnel::Tunnel&)>& visit) const;
  // The same on the control loop, which runs in between. It may miss those that come meanwhile.
  Task<> walk(std::function<void(const std::string& node, tunnel::Tunnel&)> visit) const;
  [[nodiscard]] bool hasEverConnected(const std::string& node) const {
    return entries_.contains(node);
  }
  // In turn, each node that qualifies and whose tunnel is not ailing. The tunnel is null if none
  // does.
  [[nodiscard]] std::pair<std::string, std::shared_ptr<tunnel::Tunnel>> nextHealthy(
      const std::function<bool(const std::string&)>& qualifies, Turn turn) const;

  // Called once a node has gained or lost a tunnel. It must not change the directory.
  std::function<void(const std::string& node)> onChange = [](const std::string&) {};
  TunnelObserver onEvent = [](const std::string&, const TunnelEvent&) {};  // Likewise.

 private:
  struct Entry {
    // The newest that is not stalled, or null.
    [[nodiscard]] std::shared_ptr<tunnel::Tunnel> best() const;

    std::vector<std::shared_ptr<tunnel::Tunnel>> tunnels;
    std::string lastEnd;
    Clock::time_point lastEnded;
    bool isCounted = false;  // As connected.
  };

  void noteChange(const std::string& node, Entry& entry);

  size_t connected_ = 0;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::pair<std::string, Clock::time_point>> duplicates_;  // With its end.
  std::string_view absence_;
  size_t mostPerNode_;
  mutable Published<std::string> lastPicked_;  // Readers on several loops take turns.
};

}  // namespace postern::routing
