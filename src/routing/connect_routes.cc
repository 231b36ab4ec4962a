#include "routing/connect_routes.h"

#include <functional>
#include <utility>

#include "base/log.h"
#include "routing/pooled_connection.h"
#include "tunnel/native/protocol.h"

namespace postern::routing {
namespace {

Task<Result<http::Response>> serveConnect(DialDispatcher& dispatcher, auth::Call& call) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(call.request.target));
  if (target.port == 0) co_return fail(Fault::Invalid, "{}", refusalOfPortZero(target.host));
  std::string resumesTo;
  const auto notePlan = [&](const Plan& plan) -> Result<> {
    resumesTo = dispatcher.isResumable(plan) ? plan.route.node : "";
    return {};
  };
  auto stream = co_await dispatcher.dial(target, notePlan);
  if (!stream) {
    log::warning("CONNECT {}: {}", target.text(), stream.error().message);
    co_return fail(stream.error());
  }
  http::Response response{.switched = *std::move(stream)};
  if (resumesTo.empty()) co_return response;
  if (!call.caller.peer.isEgressSocket) {
    response.headers.add(kResumesToHeader, resumesTo);
  } else if (!dispatcher.sharedDirectory().read()->table.kubeletAt(target)) {
    // A kubelet's connection may carry a `logs -f`, and the API server's own pings end it in time.
    response.switched =
        cutWhenUnanswered(std::move(response.switched), std::move(resumesTo),
                          std::bind_front(&DialDispatcher::presenceOf, &dispatcher));
  }
  co_return response;
}

Task<Result<http::Response>> serveInspect(DialDispatcher& dispatcher, auth::Call& call) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(call.request.target));
  if (target.port != tunnel::kInspectionPort)
    co_return fail(Fault::Invalid, "host checks take NODE:0");
  CO_TRY_ASSIGN(auto stream, co_await dispatcher.dialInspection(target.host, Reach::AnyServer));
  co_return http::Response{.switched = std::move(stream)};
}

Task<Result<http::Response>> serveRelay(DialDispatcher& dispatcher, auth::Call& call) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(call.request.target));
  const tunnel::StreamTag tag = tunnel::native::tagIn(call.request.headers);
  CO_TRY_ASSIGN(auto stream, co_await dispatcher.dialForPeer(target, tag));
  co_return http::Response{.switched = std::move(stream)};
}

}  // namespace

std::string refusalOfPortZero(const std::string& host) {
  return fmt::format("port 0 cannot be dialled: {}", HostPort{host, 0}.text());
}

std::vector<auth::Route> connectRoutes(DialDispatcher& dispatcher) {
  const auto route = [&](std::string_view path, auth::Access access, auto serve) {
    return auth::Route{"CONNECT", std::string(path), access,
                       std::bind_front(serve, std::ref(dispatcher))};
  };
  return {route(auth::kConnectPath, auth::Access::Administrator, serveConnect),
          route(auth::kInspectPath, auth::Access::Administrator, serveInspect),
          route(auth::kRelayPath, auth::Access::Peer, serveRelay)};
}

}  // namespace postern::routing
