#include "agent/local_port.h"

#include "base/log.h"
#include "net/relay.h"
#include "net/socket.h"
#include "net/tcp_tuning.h"

namespace postern::agent {
namespace {

constexpr size_t kMostLocalConnections = 256;

}  // namespace

Result<std::unique_ptr<LocalPort>> LocalPort::open(uint16_t port, Dial dial) {
  TRY_ASSIGN(auto listener, Listener::onTcp({"127.0.0.1", port}));
  return std::make_unique<LocalPort>(std::move(listener), std::move(dial));
}

LocalPort::LocalPort(std::unique_ptr<Listener> listener, Dial dial)
    : listener_(std::move(listener)), dial_(std::move(dial)) {
  accepting_.spawnEssential("accepts on the local port", accept());
}

Task<> LocalPort::accept() {
  for (bool wasFull = false;;) {
    Descriptor descriptor = co_await listener_->accept();
    const bool isFull = connections_.size() >= kMostLocalConnections;
    if (isFull) {
      resetOnClose(descriptor.get());
    } else {
      connections_.spawn(carry(std::move(descriptor)));
    }
    if (isFull && !wasFull) {
      log::warning("{} has {} connections, and refuses more", address().text(),
                   kMostLocalConnections);
    }
    wasFull = isFull;
  }
}

Task<> LocalPort::carry(Descriptor descriptor) {
  Socket client(std::move(descriptor), Socket::Kind::Tcp);
  const auto server = co_await dial_();
  const Result<> carried = server ? co_await relay(client, **server) : fail(server.error());
  if (!carried) log::debug("the local port: {}", carried.error().message);
}

}  // namespace postern::agent
