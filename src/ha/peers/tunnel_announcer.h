#pragma once

#include <list>

#include "ha/peers/announcements.h"

namespace postern::peers {

// Tells the servers that listen what this one is and holds. Lives on the control loop.
class TunnelAnnouncer {
 public:
  TunnelAnnouncer(const routing::Directory& directory, ServerState own)
      : directory_(directory), own_(std::move(own)) {}

  // All that is so now, and then each change. It can only be read, and must be destroyed first.
  Result<std::unique_ptr<Stream>> subscribe();
  void noteTunnel(TunnelKind kind, const std::string& key);
  void setServerState(ServerState own);
  [[nodiscard]] const ServerState& serverState() const { return own_; }

 private:
  class Feed;

  void publish(const json::Object& line);

  const routing::Directory& directory_;
  ServerState own_;
  std::list<Feed*> feeds_;
};

}  // namespace postern::peers
