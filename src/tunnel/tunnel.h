#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "async/concurrency.h"
#include "async/loop.h"
#include "tunnel/dialer.h"

// A tunnel is a connection to a node that carries many streams, each to a target that the node
// dials. Each protocol has a folder here and implements Dialer. Which tunnel a dial takes is
// decided in routing/.
namespace postern::tunnel {

// A handle on a tunnel that any loop may hold and call.
class Tunnel : public std::enable_shared_from_this<Tunnel> {
 public:
  using RelayedDial = std::function<Task<DialResult>(HostPort, StreamTag)>;

  // On the dialer's loop. Call detach() there before the dialer is destroyed.
  Tunnel(Dialer& dialer, HostPort from, Duration age = {})
      : Tunnel(nullptr, dialer.protocol(), std::move(from), age) {
    dialer_ = &dialer;
    instance = dialer.instance();
  }
  // For one that another server holds. It has no dialer here: each caller runs `relay` on its own
  // loop, and only the holder can greet the agent or hang up on it.
  Tunnel(RelayedDial relay, const Protocol& protocol, HostPort from, Duration age)
      : relay_(std::move(relay)),
        protocol_(protocol),
        from_(std::move(from)),
        opened_(Clock::now() - age),
        since_(wallNow() - std::chrono::floor<std::chrono::seconds>(age)) {}
  void detach() { dialer_ = nullptr; }

  // Gives a stream for the caller's loop.
  Task<DialResult> dial(HostPort target, StreamTag tag = {}, bool isToPod = false);
  Task<Dialer::Health> health();
  // In the same order, with one visit to each loop. A null tunnel's is empty.
  static Task<std::vector<Dialer::Health>> healthOf(std::vector<std::shared_ptr<Tunnel>> tunnels);
  void hangUp(std::string reason);
  void greet(std::shared_ptr<const std::string> hello);

  // Its dialer's. A stream that is used on another loop is slower.
  [[nodiscard]] const Loop& home() const { return home_; }
  [[nodiscard]] const HostPort& from() const { return from_; }
  [[nodiscard]] WallTime since() const { return since_; }
  [[nodiscard]] Clock::time_point opened() const { return opened_; }
  [[nodiscard]] const Protocol& protocol() const { return protocol_; }

  struct Holder {
    std::string server;
    std::string nodeKey;  // A key of the record by which that server accepted the node, if any.
  };

  std::atomic<bool> isAiling = false;    // Its health check fails.
  std::atomic<bool> isStalled = false;   // Its link has stopped answering. The registry sets it.
  std::unique_ptr<const Holder> holder;  // If another server holds it. Set before it is shared.
  std::shared_ptr<const HostPort> balancer;  // As in auth::Peer. Likewise.
  uint32_t instance = 0;                     // As in Dialer. Likewise.

 private:
  Task<DialResult> dialHere(HostPort target, StreamTag tag, bool isToPod, bool forAnotherLoop);
  [[nodiscard]] Dialer::Health healthHere() const;

  Loop& home_ = Loop::current();
  Dialer* dialer_ = nullptr;
  const RelayedDial relay_;
  const Protocol& protocol_;
  HostPort from_;
  Clock::time_point opened_;
  WallTime since_;
};

}  // namespace postern::tunnel
