// How the client reaches the target: directly, or through an HTTP CONNECT proxy.
#pragma once

#include <chrono>
#include <string>

#include "protocol.h"
#include "socket.h"

namespace postern::load {

struct Route {
  std::string address;    // What to connect to: IPV4:PORT, or the path of a Unix socket.
  std::string authority;  // If not empty, `address` is a proxy and this is what to ask it for.
  std::chrono::seconds patience{};

  // Returns a stream to the target, with `request` sent.
  [[nodiscard]] Socket open(const Request& request) const;
};

}  // namespace postern::load
