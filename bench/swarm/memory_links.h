#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "async/concurrency.h"
#include "net/tls/connection.h"

namespace postern::swarm {

// Connections from the current loop to a server in this process. They take no descriptor.
class MemoryLinks {
 public:
  // Gives the server its end, which any loop may use, and the caller's address.
  using Accept = std::function<void(std::unique_ptr<Stream>, HostPort)>;

  explicit MemoryLinks(Accept accept) : accept_(std::move(accept)) {}

  // Shakes hands for that node's tunnel. Callers past a few wait, as in a listener's queue.
  Task<Result<std::unique_ptr<tls::Connection>>> connect(size_t node, tls::Context context);
  // Resets both ends of every connection.
  void cutAll() { cut_.notify(); }

 private:
  Task<> takeTurn();
  void endTurn();

  Accept accept_;
  Signal cut_;
  size_t shakingHands_ = 0;
  std::list<std::weak_ptr<Latch>> queue_;
};

}  // namespace postern::swarm
