#include "agent/servers.h"

#include <algorithm>
#include <random>

#include "agent/in_turn.h"
#include "api_cache/node/local_api.h"
#include "base/log.h"
#include "net/http/proxy.h"
#include "tunnel/native/protocol.h"

namespace postern::agent {
namespace {

constexpr size_t kMostLearnedServers = 64;
// The API server has 6444 on a server's machine.
constexpr uint16_t kUsualLocalPort = 6445;
constexpr Duration kTimeToReachServer = 10s;
constexpr int kTriesOfSparePorts = 16;

// Above Kubernetes' own ports, and below its NodePorts and those that the kernel gives to any
// connection, which could take it during a restart.
uint16_t sparePort() {
  std::random_device source;
  return std::uniform_int_distribution<uint16_t>(12'000, 19'999)(source);
}

const HostPort& addressOf(const Server& server) { return server.url.authority; }

Task<Result<>> dialInto(std::unique_ptr<Stream>& stream, Network& network, Server server) {
  auto dialled = co_await withTimeout(kTimeToReachServer, "dialling the server",
                                      http::dialThrough(network, server.proxy, addressOf(server)));
  CO_TRY_ASSIGN(stream, std::move(dialled));
  co_return {};
}

}  // namespace

Result<> Servers::start(const Remembered& remembered) {
  learn(remembered.servers);
  if (config_.localPort.value_or(0) != 0) {
    const Result<> opened = openLocalPort(config_.localPort.value_or(0));
    if (!opened) return opened.error().within("--lb-server-port");
  }
  // Another kubelet's kubeconfig is not the agent's to point here.
  if (!config_.localPort && config_.kubeconfig.empty()) openAnyLocalPort(remembered);
  return {};
}

bool Servers::learn(std::vector<HostPort> addresses) {
  if (addresses.size() > kMostLearnedServers) addresses.resize(kMostLearnedServers);
  if (addresses.empty() || std::ranges::is_permutation(addresses, learned_)) return false;
  // So that a dead server's agents do not all go to the same one.
  std::ranges::shuffle(addresses, std::minstd_rand(std::random_device()()));
  learned_ = std::move(addresses);
  return true;
}

Remembered Servers::toRemember() const {
  Remembered remembered{learned_, port_ ? port_->address().port : uint16_t{0}, formerPort_};
  std::ranges::sort(remembered.servers, {}, &HostPort::text);
  return remembered;
}

std::vector<Server> Servers::all() const {
  std::vector<Server> servers = config_.servers;
  for (const HostPort& address : learned_) {
    if (std::ranges::count(servers, address, addressOf) > 0) continue;
    const auto proxy = http::proxyFromEnvironment(address);
    if (!proxy) continue;
    servers.push_back(
        {{.authority = address}, std::string(tunnel::native::kNameOfAnyServer), *proxy});
  }
  return servers;
}

void Servers::moveOn() {
  const std::vector<Server> servers = all();
  auto next = std::ranges::find(servers, addressOf(current_), addressOf);
  if (next != servers.end()) ++next;
  current_ = next == servers.end() ? servers.front() : *next;
}

KubeletsWay Servers::wayForKubelet() const {
  if (config_.apiCache != api_cache::Mode::Off)
    return {{.authority = {"127.0.0.1", config_.apiCachePort}},
            api_cache::LocalApi::kAuthorityFile};
  return {port_ ? Url{.authority = port_->address()} : config_.servers.front().url,
          "server-ca.crt"};
}

void Servers::resetLocalConnections(Clock::time_point openedBy) {
  if (port_) port_->resetConnections(openedBy);
}

void Servers::testLocalConnections() {
  if (port_) port_->testConnections();
}

void Servers::closeLocalPort() {
  if (port_) port_->stopListening();
}

Result<> Servers::openLocalPort(uint16_t port) {
  TRY_ASSIGN(port_, LocalPort::open(port, std::bind_front(&Servers::dialAny, this)));
  log::debug("{} leads to a server, for the kubelet", port_->address().text());
  return {};
}

void Servers::openAnyLocalPort(const Remembered& remembered) {
  formerPort_ = remembered.formerLocalPort;
  Result<> opened =
      openLocalPort(remembered.localPort != 0 ? remembered.localPort : kUsualLocalPort);
  if (!opened && remembered.localPort != 0) {
    formerPort_ = remembered.localPort;
    log::warning(
        "{}; the kubeconfigs now name another port. Free this one, or restart the kubelet and "
        "kube-proxy",
        opened.error().message);
  }
  for (int left = kTriesOfSparePorts; !opened && left > 0; --left)
    opened = openLocalPort(sparePort());
  if (!opened) {
    log::warning("{}", opened.error().message);
  } else if (formerPort_ != 0) {
    port_->listenAlsoOn(formerPort_);
  }
}

Task<Result<std::unique_ptr<Stream>>> Servers::dialAny() {
  std::vector<Server> servers = all();
  const auto inUse = std::ranges::find(servers, addressOf(current_), addressOf);
  std::ranges::rotate(servers, inUse);
  std::unique_ptr<Stream> stream;
  Attempt dial = [&](size_t index) { return dialInto(stream, network_, servers[index]); };
  CO_TRY(co_await tryInTurn(servers.size(), std::move(dial)));
  co_return stream;
}

}  // namespace postern::agent
