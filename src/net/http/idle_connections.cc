#include "net/http/idle_connections.h"

namespace postern::http {

void IdleConnections::put(std::unique_ptr<Stream> connection) {
  while (!idle_.empty() && (!idle_.front().connection || idle_.size() == most_)) {
    idle_.pop_front();
  }
  Idle& idle = idle_.emplace_back(std::move(connection));
  idle.expiry = expire(idle);
  idle.expiry.start();
}

std::unique_ptr<Stream> IdleConnections::take() {
  std::unique_ptr<Stream> connection;
  for (; !connection && !idle_.empty(); idle_.pop_back()) {
    idle_.back().expiry = {};
    connection = std::move(idle_.back().connection);
  }
  return connection;
}

// Whatever the server sends now, its close above all, makes the connection useless.
Task<> IdleConnections::expire(Idle& idle) const {
  std::ignore = co_await withTimeout(longestIdle_, "waiting", idle.connection->read());
  const std::unique_ptr<Stream> connection = std::move(idle.connection);
  std::ignore = co_await connection->closeWrite();
}

}  // namespace postern::http
