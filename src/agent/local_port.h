#pragma once

#include <functional>
#include <memory>

#include "async/concurrency.h"
#include "net/listener.h"
#include "net/stream.h"

namespace postern::agent {

// A port on loopback that leads to a server, for the kubelet, which knows only one address. It
// passes bytes on, and so TLS is still between the kubelet and the server.
class LocalPort {
 public:
  using Dial = std::function<Task<Result<std::unique_ptr<Stream>>>()>;

  // Port 0 is any free one.
  static Result<std::unique_ptr<LocalPort>> open(uint16_t port, Dial dial);
  LocalPort(std::unique_ptr<Listener> listener, Dial dial);

  [[nodiscard]] const HostPort& address() const { return address_; }
  // Frees the port. Its connections go on.
  void stopListening() {
    accepting_.cancelAll();
    listener_.reset();
  }
  // A client would take minutes to notice that a server has gone silent.
  void dropConnections() { connections_.cancelAll(); }

 private:
  Task<> accept();
  Task<> carry(Descriptor descriptor);

  std::unique_ptr<Listener> listener_;
  HostPort address_ = listener_->address();
  Dial dial_;
  TaskSet connections_;
  TaskSet accepting_;
};

}  // namespace postern::agent
