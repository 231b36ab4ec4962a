#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/loop.h"
#include "tunnel/dialer.h"

namespace postern::tunnel {

// A handle on a dialer that any loop may hold and call.
class Tunnel : public std::enable_shared_from_this<Tunnel> {
 public:
  // On the dialer's loop. Call detach() there before the dialer is destroyed.
  Tunnel(Dialer& dialer, HostPort from)
      : dialer_(&dialer), protocol_(dialer.protocol()), from_(std::move(from)) {}
  void detach() { dialer_ = nullptr; }

  // Gives a stream for the caller's loop.
  Task<DialResult> dial(HostPort target);
  Task<Dialer::Health> health();
  void hangUp(std::string reason);

  [[nodiscard]] const HostPort& from() const { return from_; }
  [[nodiscard]] WallTime since() const { return since_; }
  [[nodiscard]] Clock::time_point opened() const { return opened_; }
  [[nodiscard]] const Protocol& protocol() const { return protocol_; }

  bool isAiling = false;  // Its health check fails. On the control loop.

 private:
  Task<DialResult> dialAtHome(HostPort target, bool forAnotherLoop);

  Loop& home_ = Loop::current();
  Dialer* dialer_;
  const Protocol& protocol_;
  HostPort from_;
  WallTime since_ = wallNow();
  Clock::time_point opened_ = Clock::now();
};

// Which nodes have a tunnel. Lives on the control loop.
class Registry {
 public:
  // `absence` says why a node that has never had a tunnel has none.
  explicit Registry(std::string_view absence) : absence_(absence) {}

  // New streams use the newest tunnel. The one before may finish its own; any older is ended.
  void add(const std::string& node, std::shared_ptr<Tunnel> tunnel);
  void remove(const std::string& node, const Tunnel& tunnel, const std::string& why);
  void noteFailure(const std::string& node, std::string why) {
    entries_[node].lastEnd = std::move(why);
  }
  // For a node whose record is gone.
  void forget(const std::string& node);

  // The error says when the last tunnel ended, and why.
  [[nodiscard]] Result<std::shared_ptr<Tunnel>> find(const std::string& node) const;

  [[nodiscard]] size_t connectedNodes() const;
  [[nodiscard]] bool hasEverConnected(const std::string& node) const {
    return entries_.contains(node);
  }
  // In turn, each node that qualifies and whose tunnel is not ailing. The tunnel is null if none
  // does.
  [[nodiscard]] std::pair<std::string, std::shared_ptr<Tunnel>> nextHealthy(
      const std::function<bool(const std::string&)>& qualifies) const;

 private:
  struct Entry {
    std::vector<std::shared_ptr<Tunnel>> tunnels;
    std::string lastEnd;
  };
  std::map<std::string, Entry> entries_;
  std::string_view absence_;
  mutable std::string lastPicked_;
};

}  // namespace postern::tunnel
