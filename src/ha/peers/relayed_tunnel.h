#pragma once

#include "ha/peers/announcements.h"
#include "net/http/client.h"

namespace postern::peers {

// Another server's tunnel, which is in the directory while this object lives.
class RelayedTunnel final : public tunnel::Dialer {
 public:
  RelayedTunnel(routing::SharedDirectory& directory, std::shared_ptr<http::Client> holder,
                TunnelAnnouncement announcement);
  RelayedTunnel(const RelayedTunnel&) = delete;
  RelayedTunnel& operator=(const RelayedTunnel&) = delete;
  ~RelayedTunnel() override;

  void noteEnd(std::string why) { end_ = std::move(why); }
  // Whether the announcement is of this same tunnel, and changes nothing.
  [[nodiscard]] bool standsFor(const TunnelAnnouncement& announcement) const {
    return announcement.protocol == announcement_.protocol &&
           announcement.from == announcement_.from &&
           announcement.nodeKey == announcement_.nodeKey &&
           announcement.isDraining == announcement_.isDraining &&
           std::chrono::abs(Clock::now() - announcement.age - handle_->opened()) < 1s;
  }

  Task<tunnel::DialResult> dial(HostPort target) override {
    return dialTagged(std::move(target), {});
  }
  Task<tunnel::DialResult> dialTagged(HostPort target, tunnel::StreamTag tag) override;
  [[nodiscard]] const tunnel::Protocol& protocol() const override {
    return *announcement_.protocol;
  }
  [[nodiscard]] Health health() const override { return {}; }
  // Its holder does that itself, once it has the same records.
  void hangUp(std::string /*reason*/) override {}

 private:
  void addAsKonnectivityAgent();

  routing::SharedDirectory& directory_;
  std::shared_ptr<http::Client> holder_;
  TunnelAnnouncement announcement_;
  std::shared_ptr<tunnel::Tunnel> handle_;
  std::string end_;
};

}  // namespace postern::peers
