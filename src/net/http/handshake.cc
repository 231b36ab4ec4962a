#include "net/http/handshake.h"

#include "async/concurrency.h"
#include "base/encoding.h"
#include "base/text.h"
#include "net/http/http1_client.h"

namespace postern::http {
namespace {

constexpr Duration kTimeToConnect = 15s;

Error refusalOfProxy(const Response& response) {
  const int status = response.status;
  const bool hasTried = status == 502 || status == 503 || status == 504;
  return {.fault = Fault::Unreachable,
          .message = fmt::format("it answered {} {}", status, printable(response.reason, 200)),
          .side = hasTried ? Side::Upstream : Side::Proxy,
          .cause = status == 407 ? Cause::ProxyWantsCredentials : Cause::Other};
}

Task<Result<Link>> connectInStages(Task<Result<std::unique_ptr<Socket>>> dial,
                                   const Endpoint& endpoint, std::string protocols,
                                   std::string& stage) {
  const HostPort& server = endpoint.url.authority;
  const HostPort& first = firstHopOf(endpoint);
  stage = "dial " + first.text();
  auto socket = co_await dial;
  if (!socket && endpoint.proxy) co_return socket.error().within("proxy {}", first.text());
  if (!socket) co_return fail(socket.error());
  Link link{.local = (*socket)->localAddress(), .remote = (*socket)->peerAddress()};
  std::unique_ptr<Stream> stream = *std::move(socket);

  if (endpoint.proxy) {
    stage = "proxy " + first.text();
    auto opened = co_await throughProxy(std::move(stream), *endpoint.proxy, server);
    if (!opened) co_return opened.error().as(Fault::Unreachable).within("{}", stage);
    stream = *std::move(opened);
  }
  stage = "TLS handshake with " + server.text();
  const std::string& name = endpoint.serverName.empty() ? server.host : endpoint.serverName;
  CO_TRY_ASSIGN(link.stream, co_await tls::Connection::connect(std::move(stream), endpoint.tls,
                                                               name, std::move(protocols)));
  co_return link;
}

}  // namespace

const HostPort& firstHopOf(const Endpoint& endpoint) {
  return endpoint.proxy ? endpoint.proxy->authority : endpoint.url.authority;
}

Task<Result<Link>> connectBy(Task<Result<std::unique_ptr<Socket>>> dial, Endpoint endpoint,
                             std::string protocols) {
  std::string stage;
  auto link =
      co_await withTimeout(kTimeToConnect, "it",
                           connectInStages(std::move(dial), endpoint, std::move(protocols), stage));
  if (!link && link.error().fault == Fault::Timeout) co_return link.error().within("{}", stage);
  co_return link;
}

Task<Result<std::unique_ptr<Stream>>> throughProxy(std::unique_ptr<Stream> stream, Url proxy,
                                                   HostPort target) {
  if (proxy.secure) {
    // Reading the system's CAs takes a while, and they do not change.
    static const auto kContext = tls::Context::forClient(pki::Trust::ofSystem());
    CO_TRY_ASSIGN(stream, co_await tls::Connection::connect(std::move(stream), kContext.value(),
                                                            proxy.authority.host, "http/1.1"));
  }
  Request request{.method = "CONNECT", .target = target.text()};
  if (!proxy.userinfo.empty()) {
    request.headers.add("proxy-authorization", "Basic " + toBase64(proxy.userinfo));
  }
  CO_TRY_ASSIGN(Response response, co_await exchangeHttp1(std::move(stream), std::move(request)));
  if (response.switched) co_return std::move(response.switched);
  co_return fail(refusalOfProxy(response));
}

}  // namespace postern::http
