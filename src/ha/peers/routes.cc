#include "ha/peers/routes.h"

#include "async/cross_loop.h"
#include "base/log.h"
#include "kube/status.h"
#include "net/cross_loop_stream.h"

namespace postern::peers {
namespace {

using Answer = Task<Result<http::Response>>;

Answer serveAnnouncements(Mesh& mesh, Loop& control, auth::Call& /*call*/) {
  auto subscribe = [&mesh]() -> Result<std::unique_ptr<Stream>> {
    TRY_ASSIGN(auto feed, mesh.subscribe());
    return shareAcrossLoops(std::move(feed));
  };
  CO_TRY_ASSIGN(auto feed, co_await callOn(control, std::move(subscribe)));
  co_return http::Response{.headers = {{"content-type", "application/jsonl"}},
                           .body = std::move(feed)};
}

Answer listPeers(Mesh& mesh, Loop& control, auth::Call& /*call*/) {
  co_return kube::jsonResponse(co_await callOn(control, [&mesh] { return mesh.list(); }));
}

Answer removePeer(Mesh& mesh, routing::DialDispatcher& dispatcher, auth::Call& call) {
  CO_TRY(dispatcher.checkReady());
  CO_TRY_ASSIGN(const HostPort address, HostPort::parse(call.argument));
  CO_TRY(co_await runOn(dispatcher.loop(), [&mesh, address] { return mesh.remove(address); }));
  log::info("{} removed server {}", call.caller.describe(), address.text());
  co_return kube::jsonResponse(json::Object{{"address", address.text()}});
}

}  // namespace

std::vector<auth::Route> routes(Mesh& mesh, routing::DialDispatcher& dispatcher) {
  using enum auth::Access;
  using std::bind_front;
  using std::ref;
  return {
      {"GET", std::string(kAnnouncementsPath), Peer,
       bind_front(serveAnnouncements, ref(mesh), ref(dispatcher.loop())), /*isTunnel=*/true},
      {"GET", "/postern/v1/peers", Administrator,
       bind_front(listPeers, ref(mesh), ref(dispatcher.loop()))},
      {"DELETE", "/postern/v1/peers/{name}", Administrator,
       bind_front(removePeer, ref(mesh), ref(dispatcher))},
  };
}

}  // namespace postern::peers
