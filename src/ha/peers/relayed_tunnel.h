#pragma once

#include "ha/peers/announcements.h"
#include "net/http/client.h"

namespace postern::peers {

// Another server's tunnel, which is in the directory while this object lives.
class RelayedTunnel final : public tunnel::Dialer {
 public:
  RelayedTunnel(routing::Directory& directory, std::shared_ptr<http::Client> holder,
                TunnelNews news);
  RelayedTunnel(const RelayedTunnel&) = delete;
  RelayedTunnel& operator=(const RelayedTunnel&) = delete;
  ~RelayedTunnel() override;

  void noteEnd(std::string why) { end_ = std::move(why); }
  // Whether the news is of this same tunnel, and changes nothing.
  [[nodiscard]] bool standsFor(const TunnelNews& news) const {
    return news.protocol == news_.protocol && news.from == news_.from &&
           news.nodeKey == news_.nodeKey && news.isDraining == news_.isDraining &&
           std::chrono::abs(Clock::now() - news.age - handle_->opened()) < 1s;
  }

  Task<tunnel::DialResult> dial(HostPort target) override {
    return dialTagged(std::move(target), {});
  }
  Task<tunnel::DialResult> dialTagged(HostPort target, tunnel::StreamTag tag) override;
  [[nodiscard]] const tunnel::Protocol& protocol() const override { return *news_.protocol; }
  [[nodiscard]] Health health() const override { return {}; }
  // Its holder does that itself, once it has the same records.
  void hangUp(std::string /*reason*/) override {}

 private:
  void addAsKonnectivityAgent();

  routing::Directory& directory_;
  std::shared_ptr<http::Client> holder_;
  TunnelNews news_;
  std::shared_ptr<tunnel::Tunnel> handle_;
  std::string end_;
};

}  // namespace postern::peers
