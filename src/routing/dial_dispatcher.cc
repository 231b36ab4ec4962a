#include "routing/dial_dispatcher.h"

#include "async/concurrency.h"

namespace postern::routing {
namespace {

// The agent gives up first, since it can say more about why.
constexpr Duration kTimeForDirectDial = 10s;
constexpr Duration kTimeForTunnelDial = 15s;
// A dial may meet a tunnel or a link just as it ends, before the directory has heard.
constexpr int kMostTriesOfDial = 3;
constexpr Duration kTimeForDirectoryToHear = 50ms;

// A route that another node carries says no more than its address.
bool leadsToPod(const Route& route) {
  const auto address = route.address.ip();
  return route.isInClusterNetwork ||
         (address && !address->isMachineLocal() && route.address.port != kube::kKubeletPort);
}

}  // namespace

DialDispatcher::DialDispatcher(Policy policy, Network& network)
    : directory_(std::move(policy)), network_(network) {
  const auto directory = directory_.write();
  directory->agents.onChange = directory->relayed.agents.onChange =
      std::bind_front(&Resumer::noteChange, &resumer_);
}

Result<> DialDispatcher::checkRecordsLoaded() const {
  if (recordsLoaded_) return {};
  return fail(Fault::Unavailable, "apiserver not ready");
}

Result<> DialDispatcher::checkReady() const {
  TRY(checkRecordsLoaded());
  if (ready_) return {};
  return fail(Fault::Unavailable, "the cluster's Nodes and Pods are still being listed");
}

Result<Plan> DialDispatcher::plan(const HostPort& target, Reach reach, Turn turn) const {
  TRY(checkReady());
  return directory_.read()->plan(target, reach, turn);
}

const Loop* DialDispatcher::bestLoopFor(const HostPort& target) const {
  const auto chosen = plan(target, Reach::AnyServer, Turn::Peek);
  if (!chosen) return nullptr;
  const auto carrier = chosen->tunnel.value_or(nullptr);
  // Each worker has its own link to another server.
  return carrier && !carrier->holder ? &carrier->home() : nullptr;
}

// What was waited for may have changed meanwhile, and need another wait. The caller can give up.
Task<Result<Plan>> DialDispatcher::planInTime(HostPort target, Reach reach) {
  for (;;) {
    CO_TRY_ASSIGN(Plan chosen, plan(target, reach, Turn::Take));
    if (chosen.notBefore == Clock::time_point() || chosen.notBefore <= Clock::now())
      co_return chosen;
    co_await sleepFor(chosen.notBefore - Clock::now());
  }
}

Result<Route> DialDispatcher::explain(const HostPort& target) const {
  TRY_ASSIGN(Plan chosen, plan(target, Reach::AnyServer, Turn::Peek));
  if (chosen.tunnel && *chosen.tunnel && (*chosen.tunnel)->holder) {
    chosen.route.reason += "; server " + (*chosen.tunnel)->holder->server + " holds the tunnel";
  }
  return std::move(chosen.route);
}

Presence DialDispatcher::presenceOf(const std::string& node) const {
  const size_t kept = resumer_.streamsOf(node);
  const auto directory = directory_.read();
  const auto tunnel = directory->agentOf(node);
  if (tunnel) return {};
  const Clock::time_point ended = directory->agentLastEnded(node);
  return {.state = kept > 0 ? Presence::State::Detached : Presence::State::Disconnected,
          .reason = tunnel.error().message,
          .away = ended != Clock::time_point() ? Clock::now() - ended : Duration(),
          .keptStreams = kept};
}

Result<> DialDispatcher::checkPresent(const HostPort& target) const {
  const auto chosen = plan(target, Reach::AnyServer, Turn::Peek);
  if (!chosen || !chosen->isAgents || chosen->tunnel || chosen->notBefore > Clock::now()) return {};
  return chosen->tunnel.error().within("{}", chosen->carrier);
}

Task<tunnel::DialResult> DialDispatcher::dial(HostPort target,
                                              std::function<Result<>(const Plan&)> vet) {
  for (int tries = 1;; ++tries) {
    CO_TRY_ASSIGN(const Plan chosen, co_await planInTime(target, Reach::AnyServer));
    if (vet) CO_TRY(vet(chosen));
    auto stream = co_await followResumably(chosen, target);
    if (!stream && stream.error().fault == Fault::Forbidden && chosen.route.isUndeclaredPort) {
      const Plan direct{{Route::Action::Direct, chosen.route.node, target,
                         "no host-network pod declares the port, and its agent does not allow it"}};
      if (vet) CO_TRY(vet(direct));
      co_return co_await follow(direct, target, {});
    }
    if (stream || !chosen.isAgents || tries == kMostTriesOfDial) co_return stream;
    if (!co_await metEndOfTunnel(chosen, target, Reach::AnyServer, stream.error()))
      co_return stream;
  }
}

// A target that accepts and resets at once also breaks a dial, and must not be dialled twice.
Task<bool> DialDispatcher::metEndOfTunnel(const Plan& used, const HostPort& target, Reach reach,
                                          const Error& error) {
  const bool wasNotRelayed = error.side == Side::Proxy && error.retry == Retry::Safe;
  if (!wasNotRelayed && error.fault != Fault::Broken) co_return false;
  co_await sleepFor(kTimeForDirectoryToHear);
  if (wasNotRelayed) co_return true;
  const auto now = plan(target, reach, Turn::Peek);
  co_return now && now->tunnel.value_or(nullptr) != used.tunnel.value_or(nullptr);
}

Task<tunnel::DialResult> DialDispatcher::follow(const Plan& plan, const HostPort& target,
                                                tunnel::StreamTag tag) {
  const Route& route = plan.route;
  if (route.action == Route::Action::Refuse) co_return fail(Fault::Forbidden, "{}", route.reason);
  if (route.action == Route::Action::Direct) {
    auto stream = co_await withTimeout(kTimeForDirectDial, "the dial", dialDirectly(route.address));
    if (stream) co_return stream;
    co_return stream.error().within("dialled {} directly, as {}", route.address.text(),
                                    route.reason);
  }
  if (!plan.tunnel) co_return plan.tunnel.error().within("{}", plan.carrier);

  tunnel::Tunnel& tunnel = **plan.tunnel;
  tag.node = tunnel.holder ? route.node : "";
  const auto dialThrough = [&](const HostPort& address) {
    return withTimeout(kTimeForTunnelDial, "waiting for its agent's answer",
                       tunnel.dial(address, tag, leadsToPod(route)));
  };
  // The holder routes the target by its own rules.
  auto stream = co_await dialThrough(tunnel.holder ? target : route.address);
  if (!stream && plan.secondAddress) stream = co_await dialThrough(*plan.secondAddress);
  if (stream) co_return stream;
  if (!tunnel.holder) co_return stream.error().within("{}", plan.carrier);
  co_return stream.error().within("through server {}", tunnel.holder->server);
}

bool DialDispatcher::isResumable(const Plan& plan) const {
  return plan.record && plan.tunnel && resumer_.canResumeOn(**plan.tunnel);
}

// If the tunnel allows it.
Task<tunnel::DialResult> DialDispatcher::followResumably(const Plan& plan, const HostPort& target) {
  if (!isResumable(plan)) return follow(plan, target, {});
  return resumer_.open(
      plan, std::bind_front(&DialDispatcher::follow, this, std::cref(plan), std::cref(target)));
}

Task<tunnel::DialResult> DialDispatcher::dialForPeer(HostPort target, tunnel::StreamTag tag) {
  if (tag.resumes) {
    const auto tunnel = directory_.read()->agentOf(target.host, Reach::ThisServer);
    if (!tunnel) co_return fail(tunnel.error().as(Fault::Unavailable));
    co_return co_await (*tunnel)->dial(target, tag);
  }
  if (target.port == tunnel::kInspectionPort)
    co_return co_await dialInspection(target.host, Reach::ThisServer);
  CO_TRY_ASSIGN(const Plan chosen, co_await planInTime(target, Reach::ThisServer));
  const Route& route = chosen.route;
  const bool isOwnNode = !route.node.empty() && route.node == policy().localNode;
  if (route.action == Route::Action::Direct && (!isOwnNode || tag.opens())) {
    co_return fail(Fault::Unavailable, "no tunnel here carries {}: {}", target.text(),
                   route.reason);
  }
  // The caller would offer the stream to that other node after an outage.
  if (!tag.node.empty() && route.action != Route::Action::Refuse && route.node != tag.node)
    co_return fail(Fault::Unavailable, "the servers disagree on whose {} is", target.text());
  auto stream = co_await follow(chosen, target, tag);
  // The caller then looks for another holder.
  if (!stream && (!chosen.tunnel || (tag.opens() && stream.error().fault == Fault::Broken) ||
                  co_await metEndOfTunnel(chosen, target, Reach::ThisServer, stream.error()))) {
    co_return fail(stream.error().as(Fault::Unavailable));
  }
  co_return stream;
}

Task<tunnel::DialResult> DialDispatcher::dialInspection(std::string node, Reach reach) {
  CO_TRY(checkReady());
  const Plan chosen = directory_.read()->planInspection(node, reach);
  const HostPort target{std::move(node), tunnel::kInspectionPort};
  co_return co_await follow(chosen, target, {});
}

Task<tunnel::DialResult> DialDispatcher::dialDirectly(HostPort target) {
  CO_TRY_ASSIGN(const std::vector<Ip> addresses, co_await network_.resolve(target.host));
  for (const Ip& address : addresses) CO_TRY(policy().vetDirect(address));
  co_return co_await Network::dial(addresses, target.port);
}

}  // namespace postern::routing
