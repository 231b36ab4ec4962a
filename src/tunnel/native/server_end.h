#pragma once

#include <functional>
#include <memory>

#include "net/http/http2_session.h"
#include "tunnel/dialer.h"
#include "tunnel/native/protocol.h"

namespace postern::tunnel::native {

inline constexpr Protocol kProtocol{.via = "postern",
                                    .name = kAlpnName,
                                    .halfClose = true,
                                    .dialResult = true,
                                    .flowControl = true,
                                    .reset = true};

constexpr std::string_view kStalledLink = "its link has stopped answering";

// The server's end of a connection that an agent opened. It is the HTTP/2 client.
class ServerEnd final : public Dialer {
 public:
  explicit ServerEnd(std::unique_ptr<Stream> connection,
                     const http::Http2Limits& limits = kServersLimits)
      : session_(std::move(connection), limits) {}

  // Runs until the tunnel ends, and says why it did.
  Task<Error> run() { return session_.run(); }
  // Ends once instance() is known. An agent sends it with its first bytes.
  Task<Result<>> untilIntroduced();
  // From now on, tells of a link that has stopped answering, and fails the dials that wait then.
  void watchForStalls(std::function<void(bool isStalled)> report);
  // From now on, tells of the agent's version as it answers its first greeting, and of each large
  // change in how far its clock is ahead. A clock that is nearly right counts as right.
  void watchAgent(std::function<void(std::string)> version,
                  std::function<void(std::chrono::seconds)> clockAhead);
  // Hangs up on an agent that does not answer.
  void greet(const std::string& hello) override { background_.spawn(sendHello(hello)); }
  // Opens the stream for the pod network, unless the agent knows of none. Hangs up if `carry` says
  // that the agent broke its rules.
  using CarryPackets = std::function<Task<Result<>>(Stream&)>;
  void openPacketStream(CarryPackets carry) { background_.spawn(carryPackets(std::move(carry))); }
  // One for the agent's requests to the API. Fault::NotFound if the agent knows of none.
  struct Channel {
    std::unique_ptr<Stream> stream;
    http::Headers head;
  };
  Task<Result<Channel>> openChannel(std::string_view path);

  Task<DialResult> dial(HostPort target) override { return dialTagged(std::move(target), {}); }
  Task<DialResult> dialTagged(HostPort target, StreamTag tag) override;
  [[nodiscard]] const Protocol& protocol() const override { return kProtocol; }
  [[nodiscard]] uint32_t instance() const override {
    return session_.ownSettingOfPeer().value_or(0);
  }
  [[nodiscard]] Health health() const override;
  void hangUp(std::string reason) override { session_.shutDown(std::move(reason)); }

 private:
  Task<> sendHello(std::string hello);
  Task<> watchClock(std::function<void(std::chrono::seconds)> report);
  Task<> carryPackets(CarryPackets carry);

  http::Http2Session session_;
  const http::Http2Stream* packets_ = nullptr;  // While that stream is open.
  std::function<void(std::string)> reportVersion_;
  Signal stalled_;
  TaskSet background_;
};

}  // namespace postern::tunnel::native
