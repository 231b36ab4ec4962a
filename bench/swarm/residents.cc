#include "residents.h"

#include <iostream>

#include "agent/tunnels.h"
#include "async/heap_trimming.h"

namespace postern {
namespace {

Task<tunnel::DialResult> dialAs(size_t number, HostPort target) {
  if (target.host != tunnel::kLoopback) {
    co_return fail(Fault::Forbidden, "the swarm dials only its loopback");
  }
  CO_TRY_ASSIGN(auto socket, co_await Socket::connect(*Ip::parse("127.0.0.1"), target.port));
  CO_TRY(co_await socket->write(Bytes(fmt::format("{:08}", number))));
  co_return std::unique_ptr<Stream>(std::move(socket));
}

}  // namespace

Residents::Residents(Network& network, std::vector<Url> servers)
    : network_(network), servers_(std::move(servers)) {
  running_.spawn(report());
  running_.spawn(keepHeapTrimmed());
}

Task<> Residents::add(size_t number, tls::Context context) {
  const auto arrived = std::make_shared<Latch>();
  running_.spawn(stay(number, std::move(context), arrived));
  co_await arrived->wait();
}

Task<> Residents::stay(size_t number, tls::Context context, std::shared_ptr<Latch> arrived) {
  agent::Config config;
  // Neighbours begin with different servers, as a balancer would have them.
  for (size_t i = 1; i <= servers_.size(); ++i) {
    config.servers.push_back({.url = servers_[(number + i) % servers_.size()]});
  }
  agent::Servers servers(network_, config);
  agent::Uplink uplink(network_, config, servers,
                       [&](const agent::Server& server) { return server.reachedWith(context); });
  for (;; co_await untilNotified(uplink.changed, uplink.nextPause())) {
    bool greeted = false;
    const auto onHello = [&](const auto& /*hello*/) {
      if (!std::exchange(greeted, true)) ++tunnels_;
      arrived->open();
    };
    agent::Tunnels tunnels(uplink, {.greeted = onHello, .dial = std::bind_front(dialAs, number)});
    co_await tunnels.run();
    if (greeted) --tunnels_;
  }
}

Task<> Residents::report() {
  for (size_t told = 0;; co_await sleepFor(100ms)) {
    if (std::exchange(told, tunnels_) == tunnels_) continue;
    std::cout << "tunnels " << told << '\n' << std::flush;
  }
}

}  // namespace postern
