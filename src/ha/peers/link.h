#pragma once

#include "ha/peers/relayed_tunnel.h"
#include "kube/api.h"

namespace postern::peers {

// This server's way to one other: it keeps that one's tunnels in the directory, and tries again for
// ever. Lives on the control loop.
class Link {
 public:
  // `changed` is called when it comes up or goes down, or that server's state changes. It must not
  // destroy the link.
  Link(Network& network, routing::SharedDirectory& directory, const HostPort& address,
       const tls::Context& context, std::function<void()> changed);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  // While all loops still run.
  ~Link();

  void start() { running_.spawn(run()); }
  void useContext(const tls::Context& context);
  // For calls to that server. It may outlive the link.
  [[nodiscard]] kube::Api api() const;

  [[nodiscard]] bool isUp() const { return isUp_; }
  [[nodiscard]] bool isServing() const { return isUp_ && serverState_.value().isServing(); }
  [[nodiscard]] bool hasBeenTried() const { return isUp_ || !trouble_.empty(); }
  // When it last went down, if it ever has.
  [[nodiscard]] std::optional<Clock::time_point> lastLost() const { return lastLost_; }
  // Why it is down.
  [[nodiscard]] std::string trouble() const {
    return hasBeenTried() ? trouble_ : "it has not answered yet";
  }
  // The last that was heard.
  [[nodiscard]] const std::optional<ServerState>& serverState() const { return serverState_; }
  [[nodiscard]] size_t tunnelCount() const { return tunnels_.size(); }

 private:
  Task<> run();
  Task<Result<>> listen();
  Result<> hear(std::string_view text);
  void hearOfTunnel(TunnelAnnouncement announcement);

  routing::SharedDirectory& directory_;
  HostPort address_;
  std::shared_ptr<http::Client> client_;  // For announcements and calls, and never for a stream.
  std::shared_ptr<Relay> relay_;
  std::function<void()> changed_;
  std::optional<ServerState> serverState_;
  bool isUp_ = false;
  std::optional<Clock::time_point> lastLost_;
  std::string trouble_;
  std::map<std::pair<TunnelKind, std::string>, std::unique_ptr<RelayedTunnel>> tunnels_;
  TaskSet running_;
};

}  // namespace postern::peers
