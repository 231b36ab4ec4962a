#include "routing/connect_routes.h"

#include <functional>
#include <utility>

#include "base/log.h"
#include "tunnel/native/protocol.h"

namespace postern::routing {
namespace {

Task<Result<http::Response>> serveConnect(DialDispatcher& dispatcher, auth::Call& call) {
  CO_TRY_ASSIGN(const HostPort target, HostPort::parse(call.request.target));
  if (target.port == 0) co_return fail(Fault::Invalid, "{}", refusalOfPortZero(target.host));
  auto stream = co_await dispatcher.dial(target);
  if (stream) co_return http::Response{.switched = *std::move(stream)};
  log::warning("CONNECT {}: {}", target.text(), stream.error().message);
  co_return fail(stream.error());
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
