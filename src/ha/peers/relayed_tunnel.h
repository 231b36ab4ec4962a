#pragma once

#include "ha/peers/announcements.h"
#include "ha/peers/relay.h"

namespace postern::peers {

// Another server's tunnel, which is in the directory while this object lives.
class RelayedTunnel {
 public:
  RelayedTunnel(routing::SharedDirectory& directory, const HostPort& holder,
                std::shared_ptr<Relay> relay, TunnelAnnouncement announcement);
  RelayedTunnel(const RelayedTunnel&) = delete;
  RelayedTunnel& operator=(const RelayedTunnel&) = delete;
  ~RelayedTunnel();

  void noteEnd(std::string why) { end_ = std::move(why); }
  // Whether the announcement is of this same tunnel, and changes nothing.
  [[nodiscard]] bool standsFor(const TunnelAnnouncement& announcement) const {
    return announcement.protocol == announcement_.protocol &&
           announcement.from == announcement_.from &&
           announcement.nodeKey == announcement_.nodeKey &&
           announcement.instance == announcement_.instance &&
           announcement.isDraining == announcement_.isDraining &&
           std::chrono::abs(Clock::now() - announcement.age - handle_->opened()) < 1s;
  }

 private:
  void addAsKonnectivityAgent();

  routing::SharedDirectory& directory_;
  TunnelAnnouncement announcement_;
  std::shared_ptr<tunnel::Tunnel> handle_;
  std::string end_;
};

}  // namespace postern::peers
