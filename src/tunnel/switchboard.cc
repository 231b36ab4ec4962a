#include "tunnel/switchboard.h"

#include "base/log.h"
#include "io/concurrency.h"
#include "io/cross_loop.h"

namespace postern::tunnel {
namespace {

// The agent gives up first, since it can say more about why.
constexpr Duration kTimeForDirectDial = 10s;
constexpr Duration kTimeForTunnelDial = 15s;

}  // namespace

Result<> Switchboard::checkRecordsLoaded() const {
  if (recordsLoaded_) return {};
  return fail(Fault::Unavailable, "apiserver not ready");
}

Result<> Switchboard::checkReady() const {
  TRY(checkRecordsLoaded());
  if (ready_) return {};
  return fail(Fault::Unavailable, "the cluster's Nodes and Pods are still being listed");
}

Task<Result<Plan>> Switchboard::plan(HostPort target) {
  return callOn(control_, [this, to = std::move(target)]() -> Result<Plan> {
    TRY(checkReady());
    return directory_.plan(to);
  });
}

Task<Result<Route>> Switchboard::explain(HostPort target) {
  CO_TRY_ASSIGN(Plan chosen, co_await plan(std::move(target)));
  co_return std::move(chosen.route);
}

Task<DialResult> Switchboard::dial(HostPort target) {
  CO_TRY_ASSIGN(Plan chosen, co_await plan(target));
  // What was waited for may have changed meanwhile, and be news again. The caller can give up.
  while (chosen.notBefore != Clock::time_point() && chosen.notBefore > Clock::now()) {
    co_await sleepFor(chosen.notBefore - Clock::now());
    CO_TRY_ASSIGN(chosen, co_await plan(target));
  }
  const Route& route = chosen.route;
  if (route.action == Route::Action::Refuse) co_return fail(Fault::Forbidden, "{}", route.reason);
  if (route.action == Route::Action::Direct) {
    auto stream = co_await withTimeout(kTimeForDirectDial, "the dial", dialDirectly(route.address));
    if (stream) co_return stream;
    co_return stream.error().within("dialled {} directly, as {}", route.address.text(),
                                    route.reason);
  }
  if (!chosen.tunnel) co_return chosen.tunnel.error().within("{}", chosen.carrier);
  const auto dialThrough = [&](const HostPort& address) {
    return withTimeout(kTimeForTunnelDial, "waiting for its agent's answer",
                       (*chosen.tunnel)->dial(address));
  };
  auto stream = co_await dialThrough(route.address);
  if (!stream && chosen.secondAddress) stream = co_await dialThrough(*chosen.secondAddress);
  if (stream) co_return stream;
  co_return stream.error().within("{}", chosen.carrier);
}

Task<DialResult> Switchboard::dialDirectly(HostPort target) {
  CO_TRY_ASSIGN(const std::vector<Ip> addresses, co_await network_.resolve(target.host));
  for (const Ip& address : addresses) CO_TRY(policy().vetDirect(address));
  co_return co_await Network::dial(addresses, target.port);
}

Task<Result<http::Response>> Switchboard::serveConnect(const http::Request& request) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(request.target));
  if (target.port == 0) co_return fail(Fault::Invalid, "port 0 cannot be dialled");
  auto stream = co_await dial(target);
  if (stream) co_return http::Response{.switched = *std::move(stream)};
  log::warning("CONNECT {}: {}", target.text(), stream.error().message);
  co_return fail(stream.error());
}

Registration::Registration(Switchboard& switchboard, std::string node, Dialer& dialer,
                           HostPort from)
    : switchboard_(switchboard),
      node_(std::move(node)),
      tunnel_(std::make_shared<Tunnel>(dialer, std::move(from))) {}

Registration::~Registration() {
  tunnel_->detach();
  switchboard_.loop().post([&registry = switchboard_.registry(), node = std::move(node_),
                            tunnel = std::move(tunnel_),
                            why = end_.empty() ? "the server closed it" : end_] {
    registry.remove(node, *tunnel, why);
  });
}

Task<> Registration::publish() {
  auto add = [&registry = switchboard_.registry(), node = node_, tunnel = tunnel_] {
    registry.add(node, tunnel);
    return true;
  };
  co_await callOn(switchboard_.loop(), std::move(add));
}

}  // namespace postern::tunnel
