#include "nodes/approval/probe/echo.h"

#include "base/json.h"
#include "net/socket.h"

namespace postern::probe {

Task<> echo(Listener& listener, std::string name) {
  // One at a time: a line this short fits any socket's buffer, so no caller can hold up the next.
  for (;;) {
    Socket caller(co_await listener.accept(), Socket::Kind::Tcp);
    const json::Object answer{{"name", name}, {"source", caller.peerAddress().host}};
    if (co_await caller.write(Bytes(json::serialize(answer) + "\n"))) {
      std::ignore = co_await caller.closeWrite();
    }
  }
}

}  // namespace postern::probe
