#pragma once

#include <functional>
#include <memory>

#include "async/concurrency.h"
#include "net/listener.h"
#include "net/stream.h"

namespace postern::agent {

// A port on loopback that leads to a server, for the kubelet, which knows only one address. It
// passes bytes on, and so TLS is still between the kubelet and the server.
//
// A client would take most of a minute to notice that its connection is dead. So the port resets
// one that stays stalled although a new one can be made.
class LocalPort {
 public:
  using Dial = std::function<Task<Result<std::unique_ptr<Stream>>>()>;

  // Port 0 is any free one.
  static Result<std::unique_ptr<LocalPort>> open(uint16_t port, Dial dial);
  LocalPort(std::unique_ptr<Listener> listener, Dial dial);

  [[nodiscard]] const HostPort& address() const { return address_; }
  // For clients that still dial an earlier port. It waits a while for that to be free.
  void listenAlsoOn(uint16_t port) { accepting_.spawn(acceptOnceFree(port)); }
  // Frees the ports. Their connections go on.
  void stopListening() {
    accepting_.cancelAll();
    listener_.reset();
  }
  // For those that are known to be dead.
  void resetConnections(Clock::time_point openedBy);
  // For when the link has just returned. TCP probes the idle ones for a while, so that the dead
  // among them stall, and dials that are under way begin anew.
  void testConnections();

 private:
  Task<> accept(Listener& listener);
  Task<> acceptOnceFree(uint16_t port);
  Task<> carry(Descriptor descriptor);
  Task<Result<>> failOnceDead(Stream& server);

  std::unique_ptr<Listener> listener_;
  HostPort address_ = listener_->address();
  Dial dial_;
  Clock::time_point deadIfOpenedBy_ = Clock::time_point::min();
  Clock::time_point probingUntil_;
  Signal doubted_;
  TaskSet connections_;
  TaskSet accepting_;
};

}  // namespace postern::agent
