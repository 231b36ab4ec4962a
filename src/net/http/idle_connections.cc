#include "net/http/idle_connections.h"

namespace postern::http {
namespace {

constexpr size_t kMostIdle = 64;
// Less than servers allow, 5 s at the least, or a request could cross the server's close.
constexpr Duration kLongestIdle = 3s;

}  // namespace

void IdleConnections::put(std::unique_ptr<Stream> connection) {
  while (!idle_.empty() && (!idle_.front().connection || idle_.size() == kMostIdle)) {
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
Task<> IdleConnections::expire(Idle& idle) {
  std::ignore = co_await withTimeout(kLongestIdle, "waiting", idle.connection->read());
  const std::unique_ptr<Stream> connection = std::move(idle.connection);
  std::ignore = co_await connection->closeWrite();
}

}  // namespace postern::http
