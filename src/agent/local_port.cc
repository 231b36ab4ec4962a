#include "agent/local_port.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "net/relay.h"
#include "net/socket.h"
#include "net/tcp_tuning.h"

namespace postern::agent {
namespace {

constexpr size_t kMostLocalConnections = 256;
constexpr Duration kBetweenStallChecks = 1s;
constexpr Duration kBetweenProbedChecks = 250ms;
constexpr Duration kTimeToProbe = 5s;

}  // namespace

Result<std::unique_ptr<LocalPort>> LocalPort::open(uint16_t port, Dial dial) {
  TRY_ASSIGN(auto listener, Listener::onTcp({"127.0.0.1", port}));
  return std::make_unique<LocalPort>(std::move(listener), std::move(dial));
}

LocalPort::LocalPort(std::unique_ptr<Listener> listener, Dial dial)
    : listener_(std::move(listener)), dial_(std::move(dial)) {
  accepting_.spawnEssential("accepts on the local port", accept());
}

void LocalPort::resetConnections(Clock::time_point openedBy) {
  deadIfOpenedBy_ = std::max(deadIfOpenedBy_, openedBy);
  doubted_.notify();
}

void LocalPort::testConnections() {
  probingUntil_ = Clock::now() + kTimeToProbe;
  doubted_.notify();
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
  std::optional<Result<std::unique_ptr<Stream>>> dialled;
  while (!dialled) dialled = co_await Unless(doubted_, dial_());
  const auto& server = *dialled;
  const Result<> carried = server ? co_await race(relay(client, **server), failOnceDead(**server))
                                  : fail(server.error());
  if (!carried) log::debug("the local port: {}", carried.error().message);
}

Task<Result<>> LocalPort::failOnceDead(Stream& server) {
  const auto opened = Clock::now();
  bool wasStalled = false;
  for (bool wasProbing = false; opened > deadIfOpenedBy_;) {
    co_await untilNotified(doubted_, wasProbing ? kBetweenProbedChecks : kBetweenStallChecks);
    if (opened <= deadIfOpenedBy_) break;
    const bool probes = Clock::now() < probingUntil_ && opened < probingUntil_ - kTimeToProbe;
    if (std::exchange(wasProbing, probes) != probes) server.probeWhenSilent(probes);
    const bool isStalled = server.isStalled();
    if (!std::exchange(wasStalled, isStalled) || !isStalled) continue;
    // While the link is down, a reset would only make the client back off.
    const auto fresh = co_await Unless(doubted_, dial_());
    if (!fresh || !*fresh || !server.isStalled()) continue;
    testConnections();  // What killed this one has probably killed the idle ones.
    break;
  }
  co_return fail(Fault::Broken, "its connection to the server is dead");
}

}  // namespace postern::agent
