#include "gateway/node_proxy.h"

#include "base/text.h"
#include "gateway/identity_headers.h"
#include "gateway/upstream/held_bodies.h"
#include "http/http1_client.h"
#include "io/cross_loop.h"
#include "kube/status.h"

namespace postern::gateway {
namespace {

constexpr size_t kLargestRefusal = size_t{1} << 20;

bool failedOnTheName(const Error& error) {
  return error.message.starts_with("lookup ") || error.message == "address not allowed";
}

// What follows /api/v1/nodes/NAME/proxy, as it was sent.
std::string targetForKubelet(std::string_view target) {
  constexpr int kSegmentsBefore = 5;
  for (int i = 0; i < kSegmentsBefore; ++i) target.remove_prefix(target.find('/', 1));
  return std::string(target);
}

}  // namespace

Task<Result<http::Response>> NodeProxy::serve(auth::Call& call) {
  // The segment is [https:]NAME[:PORT].
  std::string_view segment = call.argument;
  if (segment.starts_with("https:")) segment.remove_prefix(6);
  const auto parts = cut(segment, ":").value_or(std::pair(segment, std::string_view()));
  const std::string node(parts.first);
  auto find = [&table = switchboard_.table(), node] { return table.kubeletPort(node); };
  const std::optional<uint16_t> port = co_await callOn(switchboard_.loop(), std::move(find));
  if (!port || (!parts.second.empty() && parseNumber<uint16_t>(parts.second) != port)) {
    co_return co_await forwarder_.forward(call, call.request);
  }

  const auto body = RewindableBody::takeFrom(call.request);
  const auto copyOfRequest = [&] {
    return http::Request::of(call.request.head(), body ? body->fromStart() : nullptr);
  };
  http::Request first = copyOfRequest();
  CO_TRY_ASSIGN(http::Response response, co_await forwarder_.forward(call, first));
  if (response.status != 400) co_return response;
  CO_TRY_ASSIGN(const std::string refusal, co_await http::readBody(response.body, kLargestRefusal));
  response.body = sourceOf(refusal);
  if (!failedOnTheName(kube::errorIn(response, refusal))) co_return response;

  CO_TRY(co_await authorize(call));
  if (body && !body->canRewind()) {
    co_return fail(Fault::TooLarge, "the body is larger than the limit of {} bytes",
                   kMostHeldBytes);
  }
  http::Request request = copyOfRequest();
  request.target = targetForKubelet(request.target);
  // The kubelet is to see Postern, and nothing that it could use as the caller.
  dropCredentials(request, call.caller.peer);
  co_return co_await askKubelet(node, *port, std::move(request));
}

Task<Result<>> NodeProxy::authorize(auth::Call& call) {
  kube::RequestInfo wish = call.info;
  // A WebSocket is a GET, but runs commands.
  if (call.request.isUpgrade()) wish.verb = "create";
  CO_TRY_ASSIGN(const auth::Verdict verdict, co_await authorizer_(call.user(), wish));
  call.annotate("authorization.k8s.io/decision", verdict.allows() ? "allow" : "forbid");
  if (verdict.allows()) co_return {};
  co_return fail(Fault::Forbidden, "user \"{}\" may not {} nodes/proxy of {}", call.user().name,
                 wish.verb, wish.name);
}

Task<Result<http::Response>> NodeProxy::askKubelet(const std::string& node, uint16_t port,
                                                   http::Request request) {
  const HostPort kubelet{node, port};
  // A kubelet writes its own address and port, and could name the API server's.
  CO_TRY_ASSIGN(const tunnel::Route route, co_await switchboard_.explain(kubelet));
  if (route.action == tunnel::Route::Action::Direct && port != kube::kKubeletPort) {
    co_return fail(Fault::Forbidden,
                   "node {} has no agent and an unusual kubelet port, so the API server must be "
                   "able to look its name up",
                   node);
  }
  CO_TRY_ASSIGN(auto stream, co_await switchboard_.dial(kubelet));
  // As the API server does by default, this takes a self-signed kubelet. A tunnel has proved which
  // node it leads to.
  auto secured = co_await withTimeout(
      10s, "the TLS handshake",
      tls::Connection::connect(std::move(stream), kubeletClient_, node, "http/1.1"));
  if (!secured) co_return secured.error().within("the kubelet of node {}", node);

  request.authority = kubelet.text();
  const bool upgrade = request.isUpgrade();
  CO_TRY_ASSIGN(http::Response response,
                co_await http::exchangeHttp1(*std::move(secured), std::move(request)));
  co_return vetResponse(std::move(response), upgrade);
}

}  // namespace postern::gateway
