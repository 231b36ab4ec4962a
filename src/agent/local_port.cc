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
constexpr Duration kBetweenTriesOfPort = 1s;
// A program that holds a port for longer means to keep it, also over its own restarts.
constexpr Duration kTimeToWaitForPort = 10min;

Result<std::unique_ptr<Listener>> listenLocally(uint16_t port) {
  return Listener::onTcp({"127.0.0.1", port});
}

}  // namespace

Result<std::unique_ptr<LocalPort>> LocalPort::open(uint16_t port, Dial dial) {
  TRY_ASSIGN(auto listener, listenLocally(port));
  return std::make_unique<LocalPort>(std::move(listener), std::move(dial));
}

LocalPort::LocalPort(std::unique_ptr<Listener> listener, Dial dial)
    : listener_(std::move(listener)), dial_(std::move(dial)) {
  accepting_.spawnEssential("accepts on the local port", accept(*listener_));
}

void LocalPort::resetConnections(Clock::time_point openedBy) {
  deadIfOpenedBy_ = std::max(deadIfOpenedBy_, openedBy);
  doubted_.notify();
}

void LocalPort::testConnections() {
  probingUntil_ = Clock::now() + kTimeToProbe;
  doubted_.notify();
}

Task<> LocalPort::acceptOnceFree(uint16_t port) {
  const auto deadline = Clock::now() + kTimeToWaitForPort;
  auto listener = listenLocally(port);
  while (!listener && Clock::now() < deadline) {
    co_await sleepFor(kBetweenTriesOfPort);
    listener = listenLocally(port);
  }
  if (!listener) co_return;
  log::info("the former local port, {}, leads to a server again", port);
  co_await accept(**listener);
}

Task<> LocalPort::accept(Listener& listener) {
  for (bool wasFull = false;;) {
    Descriptor descriptor = co_await listener.accept();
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
