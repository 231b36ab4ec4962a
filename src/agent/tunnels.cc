#include "agent/tunnels.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "kube/causes.h"
#include "net/http/handshake.h"
#include "net/socket_address.h"
#include "tunnel/remotedialer/agent_end.h"

namespace postern::agent {
namespace {

constexpr Duration kTimeToBeAccepted = 10s;
constexpr size_t kMostHeldTunnels = 4;
// A stopping agent opens no other tunnel, so its streams have only this one to wait for.
constexpr Duration kPatienceWhileStopping = 3s;
// After this, even a connection that has survived waits seconds for the server's next retry.
constexpr Duration kLongOutage = 3s;

}  // namespace

struct Tunnels::Tunnel {
  Tunnel(Tunnels& tunnels, Server to) : owner(tunnels), server(std::move(to)) {
    owner.uplink_.tunnels.enter();
  }
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel() {
    stopUsing();
    owner.uplink_.tunnels.leave();
  }

  void stopUsing() {
    if (owner.inUse_ == this) owner.inUse_ = nullptr;
    owner.uplink_.changed.notify();
  }

  [[nodiscard]] bool answers() const {
    const bool hasItsRoute = owner.inUse_ != this || route == owner.uplink_.route.current();
    return !end && !isStalled && !isRetired && hasItsRoute;
  }

  // On the server's own machine, the address is the server's.
  [[nodiscard]] std::optional<Ip> claimableAddress() const {
    return local && !local->isMachineLocal() && local != remote.ip() ? local : std::nullopt;
  }

  // Whether the other connections from before it was suspected are not even worth testing.
  [[nodiscard]] bool tookOthersWithIt() const {
    return end || Clock::now() - suspectedAt.value() >= kLongOutage ||
           (local && !local->isMachineLocal() &&
            std::ranges::count(interfaceAddresses(), *local) == 0);
  }

  Tunnels& owner;
  Server server;
  std::optional<Ip> local;
  HostPort remote;
  Route route;  // As it took over.
  bool hasTakenOver = false;
  bool isStalled = false;
  std::optional<Clock::time_point> suspectedAt;
  bool isRetired = false;
  Latch replaced;
  std::optional<Error> end;
  TaskSet serving;
};

Tunnels::Tunnels(Uplink& uplink, Observer observer)
    : uplink_(uplink), observer_(std::move(observer)) {}

Tunnels::~Tunnels() = default;

Task<Error> Tunnels::run() {
  const Result<> opened = co_await openOne();
  Error why = opened ? co_await keepOne() : refusal_.value_or(opened.error());
  if (why.cause == Cause::NodeDismissed) uplink_.streams.giveUpDetached(why);
  co_return why;
}

Task<Error> Tunnels::keepOne() {
  for (Backoff whileDraining(250ms, 2s);;) {
    refusal_.reset();
    std::optional<Error> end = held_.back()->end;
    std::erase_if(held_, [](const auto& tunnel) { return tunnel->end.has_value(); });
    if (held_.empty()) co_return end.value();
    if (inUse_ != nullptr && inUse_->route != uplink_.route.current()) {
      suspect("the route to the server has changed");
    }
    if (uplink_.isStopping && !anyAnswers()) {
      co_await untilNotified(uplink_.changed, kPatienceWhileStopping);
      if (!anyAnswers()) co_return Error{Fault::Broken, "the link is down"};
    } else if (uplink_.isStopping || hasTrustedTunnel()) {
      co_await uplink_.changed.wait();
    } else {
      co_await replace(whileDraining);
    }
  }
}

// A suspect that answers again does not call this off, since the server's TCP may be deep in its
// back-off. It is trusted again only if no other can be had.
Task<> Tunnels::replace(Backoff& whileDraining) {
  const Result<> opened = co_await openOne();
  if (held_.size() > kMostHeldTunnels) held_.pop_front();
  if (opened) co_return whileDraining.reset();
  log::debug("no server takes another tunnel: {}", opened.error().message);
  const auto hasEnded = [](const auto& tunnel) { return tunnel->end.has_value(); };
  if (std::ranges::all_of(held_, hasEnded) || uplink_.isStopping) co_return;
  if (inUse_ != nullptr && inUse_->answers()) {
    inUse_->suspectedAt.reset();
    co_return;
  }
  const Duration pause = anyAnswers() ? whileDraining.next() : uplink_.nextPause();
  co_await untilNotified(uplink_.changed, pause);
}

Task<Result<>> Tunnels::openOne() {
  // Streams that cannot be resumed are known only by their tunnel's stall.
  const auto isStalled = [](const auto& tunnel) { return tunnel->isStalled; };
  const bool hasStreams = uplink_.streams.size() > 0 || std::ranges::any_of(held_, isStalled);
  return uplink_.redialer.tryServers(uplink_.servers.all(), hasStreams && !anyAnswers(),
                                     std::bind_front(&Tunnels::attempt, this));
}

Task<Result<>> Tunnels::attempt(Server server) {
  const bool isNative = !uplink_.config.speaksRemotedialer;
  const std::string protocol(isNative ? tunnel::native::kAlpnName : "http/1.1");
  http::Endpoint endpoint = uplink_.endpointAt(server);
  if (isNative) endpoint.tls = endpoint.tls.resuming();
  auto dial = uplink_.redialer.dial(server.url.authority, http::firstHopOf(endpoint));
  auto link = co_await http::connectBy(std::move(dial), endpoint, protocol);
  if (!link && link.error().fault != Fault::Unauthenticated) co_return fail(link.error());
  if (!link) co_return fail(noteRefusal(server, link.error()));
  if (isNative && link->stream->protocol() != protocol) {
    co_return fail(noteRefusal(
        server, {Fault::Unreachable, server.url.text() + " does not speak " + protocol +
                                         "; for a k3s server, give --tunnel remotedialer"}));
  }
  // Until it is held, cancelling this attempt closes it.
  auto tunnel = std::make_unique<Tunnel>(*this, server);
  tunnel->local = link->local.ip();
  tunnel->remote = link->remote;
  tunnel->serving.spawn(serve(*tunnel, std::move(link->stream)));
  CO_TRY(co_await withTimeout(kTimeToBeAccepted, "waiting for the server to accept the tunnel",
                              untilAccepted(*tunnel)));
  held_.push_back(std::move(tunnel));
  co_return {};
}

Task<Result<>> Tunnels::untilAccepted(Tunnel& tunnel) {
  while (!tunnel.hasTakenOver && !tunnel.end) co_await uplink_.changed.wait();
  if (tunnel.hasTakenOver) co_return {};
  co_return fail(noteRefusal(tunnel.server, tunnel.end.value()));
}

// The server that refused is the one to ask for new credentials.
Error Tunnels::noteRefusal(const Server& server, Error error) {
  if (refusal_ || !held_.empty()) return error;
  uplink_.servers.use(server);
  refusal_ = error;
  return error;
}

Task<> Tunnels::serve(Tunnel& tunnel, std::unique_ptr<Stream> connection) {
  if (uplink_.config.speaksRemotedialer) {
    tunnel.end = co_await serveRemotedialer(tunnel, std::move(connection));
  } else {
    tunnel::native::AgentCallbacks callbacks{
        std::bind_front(&Tunnels::onHello, this, std::ref(tunnel)), observer_.dial,
        &uplink_.streams, &uplink_.closing};
    callbacks.isInUse = [this, &tunnel] {
      return inUse_ == &tunnel && hasTrustedTunnel() && !uplink_.isStopping;
    };
    callbacks.stalled = std::bind_front(&Tunnels::onStall, this, std::ref(tunnel));
    callbacks.replaced = &tunnel.replaced;
    callbacks.carryPackets = observer_.carryPackets;
    callbacks.carryChannel = observer_.carryChannel;
    callbacks.channelHead.add(api_cache::kModeHeader, nameOf(uplink_.config.apiCache));
    tunnel.end =
        co_await tunnel::native::serveAgentEnd(std::move(connection), std::move(callbacks));
  }
  tunnel.end = kube::recognized(*tunnel.end);  // A server gives its reason as it hangs up.
  tunnel.stopUsing();
}

Task<Error> Tunnels::serveRemotedialer(Tunnel& tunnel, std::unique_ptr<Stream> connection) {
  auto webSocket = co_await tunnel::remotedialer::openWebSocket(
      std::move(connection), tunnel.server.url, uplink_.config.program);
  if (!webSocket) co_return webSocket.error();
  onAccepted(tunnel);
  co_return co_await tunnel::remotedialer::serveAgentEnd(*std::move(webSocket), observer_.dial,
                                                         &uplink_.closing);
}

void Tunnels::onAccepted(Tunnel& tunnel) {
  if (hasTrustedTunnel() || tunnel.hasTakenOver) return;
  inUse_ = &tunnel;
  tunnel.hasTakenOver = true;
  uplink_.servers.use(tunnel.server);
  uplink_.redialer.noteTunnel(tunnel.server.url.authority, tunnel.remote);
  if (const auto address = tunnel.remote.ip()) uplink_.route.follow(*address);
  tunnel.route = uplink_.route.current();
  const bool followsOutage = retireSuspects();
  uplink_.servers.testLocalConnections();
  observer_.connected(tunnel.claimableAddress(), followsOutage);
  uplink_.changed.notify();
}

// Whether there were any.
bool Tunnels::retireSuspects() {
  bool any = false;
  for (const auto& tunnel : held_) {
    if (!tunnel->suspectedAt || std::exchange(tunnel->isRetired, true)) continue;
    if (tunnel->tookOthersWithIt()) uplink_.servers.resetLocalConnections(*tunnel->suspectedAt);
    tunnel->replaced.open();
    any = true;
  }
  return any;
}

void Tunnels::onStall(Tunnel& tunnel, bool isStalled) {
  tunnel.isStalled = isStalled;
  if (isStalled && inUse_ == &tunnel) suspect("its link has stopped answering");
  uplink_.changed.notify();
}

void Tunnels::suspect(std::string_view why) {
  // remotedialer cannot move streams, or tell its server that a tunnel is given up.
  if (!hasTrustedTunnel() || uplink_.isStopping || uplink_.config.speaksRemotedialer) return;
  inUse_->suspectedAt = Clock::now();
  observer_.suspected(why);
}

void Tunnels::onHello(Tunnel& tunnel, tunnel::native::Hello hello) {
  onAccepted(tunnel);
  if (inUse_ != &tunnel) return;
  if (hello.isDraining) tunnel.stopUsing();
  observer_.greeted(std::move(hello));
}

bool Tunnels::hasTrustedTunnel() const { return inUse_ != nullptr && !inUse_->suspectedAt; }

bool Tunnels::anyAnswers() const {
  return std::ranges::any_of(held_, [](const auto& tunnel) { return tunnel->answers(); });
}

}  // namespace postern::agent
