#pragma once

#include "tunnel/tunnel.h"

// The server's side of a stream that moves between tunnels. docs/reference/protocol.md has the
// rules.
namespace postern::tunnel::native {

struct Mover {
  // The node's best tunnel now, or null.
  std::function<Task<std::shared_ptr<Tunnel>>()> findTunnel;
  // Fault::NotFound means that the agent has certainly not taken it up.
  std::function<Task<DialResult>(Tunnel&)> resumeOn;
};

// The stream, which leaves each tunnel once that is superseded.
std::unique_ptr<Stream> makeMoving(std::unique_ptr<Stream> first, std::shared_ptr<Tunnel> tunnel,
                                   Mover mover);

}  // namespace postern::tunnel::native
