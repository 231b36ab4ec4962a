#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string_view>

#include "agent/uplink.h"
#include "tunnel/native/agent_end.h"

namespace postern::agent {

// One tunnel, to whichever server answers first. When that server drains, or the link seems dead, a
// second one takes over, and the first is kept for the streams that it still carries.
class Tunnels {
 public:
  struct Observer {
    // A tunnel has taken over. The address is this end's, if the node might claim it.
    std::function<void(std::optional<Ip>, bool followsOutage)> connected = [](auto, bool) {};
    std::function<void(tunnel::native::Hello)> greeted;
    tunnel::DialFunction dial;
    std::function<void(std::string_view why)> suspected = [](auto) {};
    std::function<Task<>(Stream&)> carryPackets;
    std::function<Task<>(Stream&, bool isPrivate)> carryChannel;
  };

  Tunnels(Uplink& uplink, Observer observer);
  ~Tunnels();

  // Says why there is none, or none left.
  Task<Error> run();
  // Why one end turned the other down, as opposed to not reaching it or hanging up later.
  [[nodiscard]] const std::optional<Error>& refusal() const { return refusal_; }

 private:
  struct Tunnel;

  Task<Error> keepOne();
  Task<> replace(Backoff& whileDraining);
  Task<Result<>> openOne();
  Task<Result<>> attempt(Server server);
  Task<Result<>> untilAccepted(Tunnel& tunnel);
  Task<> serve(Tunnel& tunnel, std::unique_ptr<Stream> connection);
  Task<Error> serveRemotedialer(Tunnel& tunnel, std::unique_ptr<Stream> connection);
  void onAccepted(Tunnel& tunnel);
  bool retireSuspects();
  void onStall(Tunnel& tunnel, bool isStalled);
  void suspect(std::string_view why);
  void onHello(Tunnel& tunnel, tunnel::native::Hello hello);
  Error noteRefusal(const Server& server, Error error);
  [[nodiscard]] bool hasTrustedTunnel() const;
  [[nodiscard]] bool anyAnswers() const;

  Uplink& uplink_;
  Observer observer_;
  Tunnel* inUse_ = nullptr;  // Null if there is none, or its server is draining.
  std::optional<Error> refusal_;
  std::list<std::unique_ptr<Tunnel>> held_;
};

}  // namespace postern::agent
