#include "metrics_api/endpoint.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "metrics_api/registration.h"
#include "net/socket.h"

namespace postern::metrics_api {
namespace {

// The dial may be on any worker, and a socket can be handed to the one that serves.
Task<Result<http::Response>> connectTo(const Accept& accept) {
  if (!accept) co_return fail(Fault::Unavailable, "this Postern server runs without --metrics-api");
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
    co_return fail(Fault::Busy, "connecting to the metrics API: {}", describeErrno(errno));
  auto near = std::make_unique<Socket>(Descriptor(ends[0]), Socket::Kind::Unix);
  accept(Descriptor(ends[1]));
  co_return http::Response{.switched = std::move(near)};
}

Task<Result<http::Response>> serveDial(const Accept& accept, const auth::Route::Handler& otherwise,
                                       auth::Call& call) {
  static const std::string endpoint = HostPort{std::string(kEndpointAddress), kEndpointPort}.text();
  const bool isOurs = call.caller.peer.isEgressSocket && call.request.target == endpoint;
  return isOurs ? connectTo(accept) : otherwise(call);
}

}  // namespace

void addEndpoint(std::vector<auth::Route>& routes, const Accept& accept) {
  for (auth::Route& route : routes) {
    if (route.path == auth::kConnectPath)
      route.handler = std::bind_front(serveDial, accept, route.handler);
  }
}

}  // namespace postern::metrics_api
