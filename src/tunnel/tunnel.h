#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "async/concurrency.h"
#include "async/loop.h"
#include "tunnel/dialer.h"

// A tunnel is a connection to a node that carries many streams, each to a target that the node
// dials. Each protocol has a folder here and implements Dialer. Which tunnel a dial takes is
// decided in routing/.
namespace postern::tunnel {

// A handle on a dialer that any loop may hold and call.
class Tunnel : public std::enable_shared_from_this<Tunnel> {
 public:
  // On the dialer's loop. Call detach() there before the dialer is destroyed.
  Tunnel(Dialer& dialer, HostPort from, Duration age = {})
      : dialer_(&dialer),
        protocol_(dialer.protocol()),
        from_(std::move(from)),
        opened_(Clock::now() - age),
        since_(wallNow() - std::chrono::floor<std::chrono::seconds>(age)) {}
  void detach() { dialer_ = nullptr; }

  // Gives a stream for the caller's loop.
  Task<DialResult> dial(HostPort target, StreamTag tag = {}, bool isToPod = false);
  Task<Dialer::Health> health();
  void hangUp(std::string reason);
  void greet(std::shared_ptr<const std::string> hello);
  // Has its streams that can move look for a newer tunnel.
  void supersede();
  Task<> untilSuperseded();

  // A stream that is used on another loop is slower.
  [[nodiscard]] const Loop& home() const { return home_; }
  [[nodiscard]] const HostPort& from() const { return from_; }
  [[nodiscard]] WallTime since() const { return since_; }
  [[nodiscard]] Clock::time_point opened() const { return opened_; }
  [[nodiscard]] const Protocol& protocol() const { return protocol_; }

  struct Holder {
    std::string server;
    std::string nodeKey;  // A key of the record by which that server accepted the node, if any.
  };

  std::atomic<bool> isAiling = false;        // Its health check fails.
  std::unique_ptr<const Holder> holder;      // If another server holds it. Set before it is shared.
  std::shared_ptr<const HostPort> balancer;  // As in auth::Peer. Likewise.

 private:
  Task<DialResult> dialAtHome(HostPort target, StreamTag tag, bool isToPod, bool forAnotherLoop);

  Loop& home_ = Loop::current();
  Dialer* dialer_;
  const Protocol& protocol_;
  HostPort from_;
  Clock::time_point opened_;
  WallTime since_;
  Latch superseded_;
};

}  // namespace postern::tunnel
