#pragma once

#include <memory>
#include <string>
#include <utility>

#include "async/concurrency.h"
#include "auth/credentials/identity.h"
#include "routing/directory.h"

namespace postern::routing {

// Holds an agent's place in the directory while it lives. Made and destroyed on the dialer's loop.
class Registration {
 public:
  Registration(SharedDirectory& directory, std::string node, tunnel::Dialer& dialer,
               const auth::Peer& peer);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  // Ends once dials find the tunnel.
  Task<> publish();
  [[nodiscard]] const std::shared_ptr<tunnel::Tunnel>& tunnel() const { return tunnel_; }
  void noteStall(bool isStalled);
  void noteVersion(std::string version) {
    tell({.kind = TunnelEvent::Kind::Versioned, .text = std::move(version)});
  }
  void noteClock(std::chrono::seconds ahead) {
    tell({.kind = TunnelEvent::Kind::Timed, .clockAhead = ahead});
  }
  void noteEnd(std::string why) { end_ = std::move(why); }

 private:
  void tell(TunnelEvent event);

  SharedDirectory& directory_;
  std::string node_;
  std::shared_ptr<tunnel::Tunnel> tunnel_;
  std::string end_;
  TaskSet checking_;
};

}  // namespace postern::routing
