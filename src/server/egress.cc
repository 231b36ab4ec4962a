#include "server/egress.h"

#include "base/text.h"
#include "net/http/http1_server.h"
#include "net/http/http2_exchange.h"
#include "net/socket.h"
#include "tunnel/konnectivity/front_end.h"

namespace postern::server {
namespace {

constexpr Duration kTimeForFirstBytes = 10s;
constexpr std::string_view kHttp2Preface = "PRI ";

const auth::Peer kEgressPeer{.isEgressSocket = true};

// The stream of a CONNECT's response, which is audited as ended when this is destroyed.
class Dialled final : public Stream {
 public:
  explicit Dialled(const HostPort& target)
      : request{.method = "CONNECT", .target = target.text()} {}

  // Either side's end closes both ways.
  Task<Result<Bytes>> read() override {
    auto bytes = co_await response.switched->read();
    if (bytes && bytes->empty()) response.noteSent();
    co_return bytes;
  }
  Task<Result<>> write(Bytes bytes) override { return response.switched->write(std::move(bytes)); }
  Task<Result<>> closeWrite() override {
    response.noteSent();
    return response.switched->closeWrite();
  }
  Task<Error> untilUnwritable() override { return response.switched->untilUnwritable(); }
  [[nodiscard]] bool hasUndelivered() const override { return response.switched->hasUndelivered(); }

  http::Request request;
  http::Response response;
};

Task<tunnel::DialResult> dialAsConnect(gateway::Gateway& gateway, HostPort target) {
  auto dialled = std::make_unique<Dialled>(target);
  const http::Response& response = dialled->response =
      co_await gateway.serve(kEgressPeer, dialled->request);
  if (response.switched) co_return dialled;
  response.noteSent();
  co_return fail(http::faultOf(response.status), "{}", response.reason);
}

Task<http::Response> answerGrpc(gateway::Gateway& gateway, http::Request& request) {
  auto response = tunnel::konnectivity::serveProxyCall(
      request, std::bind_front(dialAsConnect, std::ref(gateway)));
  co_return response ? *std::move(response) : http::Response::failure(response.error());
}

Task<http::Response> answerConnect(gateway::Gateway& gateway, http::Request& request) {
  if (!request.isConnect()) co_return http::Response::text(405, "this socket takes only CONNECT");
  co_return co_await gateway.serve(kEgressPeer, request);
}

// Enough to tell the two protocols apart.
Task<Result<Bytes>> readFirstBytes(Source& source) {
  CO_TRY_ASSIGN(Bytes first, co_await source.read());
  while (first.size() < kHttp2Preface.size() && kHttp2Preface.starts_with(first.view())) {
    CO_TRY_ASSIGN(const Bytes more, co_await source.read());
    if (more.empty()) break;
    first.append(more.view());
  }
  co_return first;
}

}  // namespace

Task<> serveEgress(gateway::Gateway& gateway, Descriptor accepted) {
  auto socket = std::make_unique<Socket>(std::move(accepted), Socket::Kind::UnixWithReset);
  auto first = co_await withTimeout(kTimeForFirstBytes, "waiting", readFirstBytes(*socket));
  if (!first) co_return;
  const bool isGrpc = first->view().starts_with(kHttp2Preface);
  const http::Handler handler =
      std::bind_front(isGrpc ? answerGrpc : answerConnect, std::ref(gateway));
  const auto serve = isGrpc ? http::serveHttp2 : http::serveHttp1;
  co_await serve(withPrefix(*std::move(first), std::move(socket)), handler, {});
}

std::optional<HostPort> connectTargetIn(std::string_view firstBytes) {
  constexpr std::string_view kMethod = "CONNECT ";
  if (!firstBytes.starts_with(kMethod)) return std::nullopt;
  const auto words = cut(firstBytes.substr(kMethod.size()), " ");
  if (!words) return std::nullopt;
  const auto target = HostPort::parse(words->first);
  return target ? std::optional(*target) : std::nullopt;
}

}  // namespace postern::server
