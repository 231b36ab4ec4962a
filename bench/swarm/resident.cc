#include "resident.h"

#include <memory>
#include <utility>

#include "net/http/client.h"

namespace postern::swarm {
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

std::string nameOfNode(size_t number) { return fmt::format("swarm-{}", number); }

Resident::Resident(Shared& shared, size_t number, Contexts contexts)
    : shared_(shared), number_(number), contexts_(std::move(contexts)) {}

Task<> Resident::start() {
  staying_.spawnEssential("holds a tunnel",
                          shared_.links != nullptr ? stayInMemory() : stayOnSockets());
  co_await arrived_.wait();
  restartWatches();
}

void Resident::restartWatches() {
  watching_.cancelAll();
  senders_.clear();
  for (const Watched& watched : shared_.options.watches) {
    kube::Api::Sender& sender = senders_[watched.program];
    if (!sender) sender = senderOf(watched.program);
    watching_.spawnEssential("holds a watch", holdWatch(watched, name_, sender, shared_.tally));
  }
}

Task<> Resident::stayOnSockets() {
  const tls::Context context = contexts_(Program::Agent).value();
  agent::Config config;
  for (size_t i = 0; i < shared_.options.homes.size(); ++i)
    config.servers.push_back({.url = home(i)});
  agent::Servers servers(shared_.network, config);
  agent::Uplink uplink(shared_.network, config, servers,
                       [&](const agent::Server& server) { return server.reachedWith(context); });
  for (;; co_await untilNotified(uplink.changed, uplink.nextPause())) {
    agent::Tunnels tunnels(uplink, observer());
    co_await tunnels.run();
    noteTunnelEnded();
  }
}

Task<> Resident::stayInMemory() {
  const tls::Context context = contexts_(Program::Agent).value().resuming();
  tunnel::native::AgentStreams streams;
  for (Backoff backoff(500ms, 15s);; co_await sleepFor(backoff.next())) {
    auto connection = co_await shared_.links->connect(number_, context);
    if (!connection) continue;
    agent::Tunnels::Observer told = observer();
    tunnel::native::AgentCallbacks callbacks{std::move(told.greeted), std::move(told.dial),
                                             &streams};
    callbacks.carryChannel = std::move(told.carryChannel);
    callbacks.channelHead.add(api_cache::kModeHeader, nameOf(channel_.mode()));
    co_await tunnel::native::serveAgentEnd(*std::move(connection), std::move(callbacks));
    if (hasTunnel_) backoff.reset();
    noteTunnelEnded();
  }
}

agent::Tunnels::Observer Resident::observer() {
  const auto onHello = [this](const tunnel::native::Hello& hello) {
    serverHasChannels_ = hello.hasChannels;
    if (std::exchange(hasTunnel_, true)) return;
    ++shared_.tally.tunnels;
    ++shared_.tally.greetings;
    arrived_.open();
  };
  agent::Tunnels::Observer told{.greeted = onHello, .dial = std::bind_front(dialAs, number_)};
  if (shared_.options.watchesOnChannel || shared_.options.watchesAs(Program::Agent)) {
    told.suspected = [this](std::string_view /*why*/) { channel_.giveUp(); };
    told.carryChannel = [this](Stream& stream, bool /*isPrivate*/) {
      return channel_.serveCompressed(stream);
    };
  }
  return told;
}

void Resident::noteTunnelEnded() {
  if (std::exchange(hasTunnel_, false)) --shared_.tally.tunnels;
}

bool Resident::takesChannel(Program program) const {
  return shared_.options.watchesOnChannel || (program == Program::Agent && serverHasChannels_);
}

kube::Api::Sender Resident::senderOf(Program program) {
  if (takesChannel(program)) return std::bind_front(&Resident::sendOnChannel, this);
  const auto client = std::make_shared<http::Client>(
      shared_.network, http::Endpoint{home(0), contexts_(program).value()});
  return [client](http::Request request) { return client->send(std::move(request)); };
}

Task<Result<http::Response>> Resident::sendOnChannel(http::Request request) {
  while (!channel_.isUp()) co_await channel_.changed().wait();
  co_return co_await channel_.send({}, std::move(request));
}

// Neighbours begin with different servers, as a balancer would have them.
const Url& Resident::home(size_t index) const {
  const std::vector<Url>& homes = shared_.options.homes;
  return homes[(number_ + index + 1) % homes.size()];
}

}  // namespace postern::swarm
