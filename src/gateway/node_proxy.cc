#include "gateway/node_proxy.h"

#include "base/text.h"
#include "gateway/identity_headers.h"
#include "gateway/proxy_paths.h"
#include "gateway/upstream/held_bodies.h"
#include "kube/status.h"
#include "net/http/http1_client.h"

namespace postern::gateway {
namespace {

constexpr size_t kLargestRefusal = size_t{1} << 20;

// As the API server does, so that the relative links of the kubelet's pages work.
http::Response redirectToSlash(const http::Request& request) {
  std::string location = request.target;
  location.insert(request.path().size(), "/");
  return {.status = 301, .headers = {{"location", location}}};
}

}  // namespace

Task<Result<http::Response>> NodeProxy::serve(auth::Call& call) {
  // The segment is [https:]NAME[:PORT].
  std::string_view segment = call.argument;
  if (segment.starts_with("https:")) segment.remove_prefix(6);
  const auto parts = cut(segment, ":").value_or(std::pair(segment, std::string_view()));
  const std::string node(parts.first);
  const std::optional<uint16_t> port = nodes_.kubeletPort(node);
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
  if (kube::errorIn(response, refusal).cause != Cause::UnusableNodeName) co_return response;

  CO_TRY(co_await authorize(call));
  if (body && !body->canRewind()) {
    co_return fail(Fault::TooLarge, "the body is larger than the limit of {} bytes",
                   kMostHeldBytes);
  }
  co_return co_await complete(call, {node, *port}, copyOfRequest());
}

Task<Result<http::Response>> NodeProxy::complete(const auth::Call& call, HostPort kubelet,
                                                 http::Request request) {
  const std::string prefix = fmt::format("/api/v1/nodes/{}/proxy", call.argument);
  const std::string_view tail = std::string_view(call.info.path).substr(prefix.size());
  if (tail.empty() && call.info.verb == "get" && !request.isUpgrade()) {
    co_return redirectToSlash(request);
  }
  request.target = targetBehindProxy(tail, request.target);
  // The kubelet is to see Postern, and nothing that it could use as the caller.
  dropCredentials(request, call.caller.peer);
  CO_TRY_ASSIGN(http::Response response, co_await askKubelet(kubelet, std::move(request)));
  http::Headers& headers = response.headers;
  headers.removeIf([](std::string_view name) { return name.starts_with("access-control-allow-"); });
  if (headers.has("location")) {
    headers.set("location", locationThroughProxy(headers.get("location"), prefix, kubelet.text()));
  }
  co_return response;
}

Task<Result<>> NodeProxy::authorize(auth::Call& call) {
  kube::RequestInfo attributes = call.info;
  // A WebSocket is a GET, but runs commands.
  if (call.request.isUpgrade()) attributes.verb = "create";
  CO_TRY_ASSIGN(const auth::Verdict verdict, co_await authorizer_(call.user(), attributes));
  call.annotate("authorization.k8s.io/decision", verdict.allows() ? "allow" : "forbid");
  if (verdict.allows()) co_return {};
  co_return fail(Fault::Forbidden, "user \"{}\" may not {} nodes/proxy of {}", call.user().name,
                 attributes.verb, attributes.name);
}

Task<Result<http::Response>> NodeProxy::askKubelet(const HostPort& kubelet, http::Request request) {
  CO_TRY_ASSIGN(auto connection, co_await kubelets_.connect(kubelet));
  request.authority = kubelet.text();
  const bool upgrade = request.isUpgrade();
  CO_TRY_ASSIGN(http::Response response,
                co_await http::exchangeHttp1(std::move(connection), std::move(request)));
  co_return vetResponse(std::move(response), upgrade);
}

}  // namespace postern::gateway
