#include "agent/tunnels.h"

#include "agent/in_turn.h"
#include "base/log.h"
#include "kube/causes.h"
#include "tunnel/remotedialer/agent_end.h"

namespace postern::agent {
namespace {

constexpr Duration kTimeToBeAccepted = 10s;
constexpr size_t kMostHeldTunnels = 4;

}  // namespace

struct Tunnels::Tunnel {
  Tunnel(Tunnels& tunnels, Server to) : owner(tunnels), server(std::move(to)) {
    owner.shared_.tunnels.enter();
  }
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel() {
    stopUsing();
    owner.shared_.tunnels.leave();
  }

  void stopUsing() {
    if (owner.inUse_ == this) owner.inUse_ = nullptr;
    owner.changed_.notify();
  }

  Tunnels& owner;
  Server server;
  std::optional<Ip> localAddress;
  bool hasTakenOver = false;
  std::optional<Error> end;
  TaskSet serving;
};

Tunnels::Tunnels(SharedState& shared, Observer observer)
    : shared_(shared), observer_(std::move(observer)) {}

Tunnels::~Tunnels() = default;

Task<Error> Tunnels::run() {
  if (const Result<> opened = co_await openOne(); !opened)
    co_return refusal_.value_or(opened.error());
  for (Backoff backoff(250ms, 2s);;) {
    refusal_.reset();
    std::optional<Error> end = held_.back()->end;
    std::erase_if(held_, [](const auto& tunnel) { return tunnel->end.has_value(); });
    if (held_.empty()) co_return end.value();
    if (inUse_ != nullptr || shared_.isStopping) {
      co_await changed_.wait();
      continue;
    }
    if (const Result<> replaced = co_await openOne(); replaced) {
      backoff.reset();
    } else {
      log::debug("no other server takes a tunnel: {}", replaced.error().message);
    }
    if (held_.size() > kMostHeldTunnels) held_.pop_front();
    if (inUse_ == nullptr) co_await untilNotified(changed_, backoff.next());
  }
}

Task<Result<>> Tunnels::openOne() {
  const std::vector<Server> servers = shared_.servers.all();
  Attempt toServer = [&](size_t index) { return attempt(servers[index]); };
  co_return co_await tryInTurn(servers.size(), std::move(toServer));
}

Task<Result<>> Tunnels::attempt(Server server) {
  const bool isNative = !shared_.config.speaksRemotedialer;
  const std::string protocol(isNative ? tunnel::native::kAlpnName : "http/1.1");
  auto link =
      co_await http::connectTo(shared_.network, shared_.membership->endpointAt(server), protocol);
  if (!link && link.error().fault != Fault::Unauthenticated) co_return fail(link.error());
  if (!link) co_return fail(noteRefusal(server, link.error()));
  if (isNative && link->stream->protocol() != protocol) {
    co_return fail(noteRefusal(
        server, {Fault::Unreachable, server.url.text() + " does not speak " + protocol +
                                         "; for a k3s server, give --tunnel remotedialer"}));
  }
  // Until it is held, cancelling this attempt closes it.
  auto tunnel = std::make_unique<Tunnel>(*this, server);
  // On the server's own machine, the address is the server's.
  const auto local = link->local.ip();
  if (local && !local->isMachineLocal() && local != link->remote.ip()) tunnel->localAddress = local;
  tunnel->serving.spawn(serve(*tunnel, std::move(link->stream)));
  CO_TRY(co_await withTimeout(kTimeToBeAccepted, "waiting for the server to accept the tunnel",
                              untilAccepted(*tunnel)));
  held_.push_back(std::move(tunnel));
  co_return {};
}

Task<Result<>> Tunnels::untilAccepted(Tunnel& tunnel) {
  while (!tunnel.hasTakenOver && !tunnel.end) co_await changed_.wait();
  if (tunnel.hasTakenOver) co_return {};
  // A server gives its reason as it hangs up.
  co_return fail(noteRefusal(tunnel.server, kube::recognized(tunnel.end.value())));
}

// The server that refused is the one to ask for new credentials.
Error Tunnels::noteRefusal(const Server& server, Error error) {
  if (refusal_ || !held_.empty()) return error;
  shared_.servers.use(server);
  refusal_ = error;
  return error;
}

Task<> Tunnels::serve(Tunnel& tunnel, std::unique_ptr<Stream> connection) {
  if (shared_.config.speaksRemotedialer) {
    tunnel.end = co_await serveRemotedialer(tunnel, std::move(connection));
  } else {
    tunnel::native::AgentCallbacks callbacks{
        std::bind_front(&Tunnels::onHello, this, std::ref(tunnel)), observer_.dial,
        &shared_.streams, &shared_.closing};
    callbacks.isInUse = [this, &tunnel] { return inUse_ == &tunnel && !shared_.isStopping; };
    tunnel.end =
        co_await tunnel::native::serveAgentEnd(std::move(connection), std::move(callbacks));
  }
  tunnel.stopUsing();
}

Task<Error> Tunnels::serveRemotedialer(Tunnel& tunnel, std::unique_ptr<Stream> connection) {
  auto webSocket = co_await tunnel::remotedialer::openWebSocket(
      std::move(connection), tunnel.server.url, shared_.config.program);
  if (!webSocket) co_return webSocket.error();
  onAccepted(tunnel);
  co_return co_await tunnel::remotedialer::serveAgentEnd(*std::move(webSocket), observer_.dial,
                                                         &shared_.closing);
}

void Tunnels::onAccepted(Tunnel& tunnel) {
  if (inUse_ != nullptr || tunnel.hasTakenOver) return;
  inUse_ = &tunnel;
  tunnel.hasTakenOver = true;
  shared_.servers.use(tunnel.server);
  observer_.connected(tunnel.localAddress);
  changed_.notify();
}

void Tunnels::onHello(Tunnel& tunnel, tunnel::native::Hello hello) {
  onAccepted(tunnel);
  if (inUse_ != &tunnel) return;
  if (hello.isDraining) {
    log::info("the server at {} is draining; looking for another", tunnel.server.url.text());
    tunnel.stopUsing();
  }
  observer_.greeted(std::move(hello));
}

}  // namespace postern::agent
