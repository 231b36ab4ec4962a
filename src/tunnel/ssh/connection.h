#pragma once

#include <set>

#include "async/concurrency.h"
#include "base/descriptor.h"
#include "tunnel/dialer.h"
#include "tunnel/ssh/client_key.h"

struct ssh_session_struct;
struct ssh_channel_struct;

// tunnel/ssh/ reaches nodes that run sshd and no agent. Here the server opens the connection, and
// each dial is a forwarded channel. It drives libssh from the event loop, without letting it block.

namespace postern::tunnel::ssh {

inline constexpr Protocol kProtocol{
    .via = "ssh", .name = "ssh", .halfClose = true, .dialResult = true, .flowControl = true};

class Channel;

// One SSH connection, driven by the loop. libssh does its own reads and writes, in any of its
// calls, and is never let wait.
class Connection final : public Dialer {
 public:
  // The socket is connected.
  Connection(Descriptor socket, const std::string& user, const std::string& hostKeyAlgorithms);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  // These two come first, in order, and have no time limit. The first gives the host's key.
  Task<Result<std::string>> shakeHands();
  Task<Result<>> logIn(const ClientKey& key);
  // Moves packets until the connection ends, and says why it did.
  Task<Error> run(Duration keepalive);

  Task<DialResult> dial(HostPort target) override;
  [[nodiscard]] const Protocol& protocol() const override { return kProtocol; }
  [[nodiscard]] Health health() const override { return {channels_.size()}; }
  void hangUp(std::string reason) override;

 private:
  friend class Channel;
  struct State;

  Task<Error> movePackets();
  Task<Error> watchPeer(Duration keepalive);
  Waiter untilIo();
  // After each call that may have read or written, on behalf of any channel.
  void noteActivity();
  [[nodiscard]] bool hasUnsent() const;
  [[nodiscard]] Error lastError() const;
  // Frees a channel once the peer has closed it too. Freed sooner, it would stay open at the other
  // end if its answer had not come, and libssh would keep whatever still came for it.
  Task<> close(ssh_channel_struct* channel, bool opening);

  Descriptor socket_;
  std::unique_ptr<State> state_;
  ssh_session_struct* session_;
  EventHandle readEvent_;
  EventHandle writeEvent_;
  Signal io_;
  Signal progress_;  // A packet has come, or all that was unsent has gone.
  uint64_t packetsSeen_ = 0;
  bool hadUnsent_ = false;
  uint64_t queuedWhenIdle_ = 0;
  Clock::time_point lastHeard_ = Clock::now();
  std::set<Channel*> channels_;
  std::optional<Error> ending_;
  TaskSet abandoned_;
};

}  // namespace postern::tunnel::ssh
