#include "auth/router.h"

#include "base/log.h"
#include "base/text.h"
#include "kube/status.h"

namespace postern::auth {

std::optional<std::string> matchPath(std::string_view pattern, std::string_view path) {
  std::string argument;
  if (const auto around = cut(pattern, "{name}")) {
    if (!path.starts_with(around->first)) return std::nullopt;
    path.remove_prefix(around->first.size());
    argument = path.substr(0, path.find('/'));
    if (argument.empty()) return std::nullopt;
    path.remove_prefix(argument.size());
    pattern = around->second;
  }
  const bool fits = pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1))
                                           : path == pattern;
  return fits ? std::optional(argument) : std::nullopt;
}

Task<http::Response> Router::serve(const Peer& peer, http::Request& request) const {
  auto response = co_await dispatch(peer, request);
  if (response) co_return *std::move(response);
  log::debug("{} {} from {}: {}", request.method, request.path(), peer.address.text(),
             response.error().message);
  co_return kube::statusResponse(response.error());
}

Task<Result<http::Response>> Router::dispatch(const Peer& peer, http::Request& request) const {
  for (const Route& route : routes_) {
    if (route.method != request.method && (route.method != "*" || request.isConnect())) continue;
    auto argument = request.isConnect() ? "" : matchPath(route.path, request.path());
    if (!argument) continue;

    // Credentials are not read where none are needed, so stale ones cannot bar a new join.
    const auto caller = route.access == Access::Anyone
                            ? Result<Caller>(Caller{peer})
                            : co_await authenticator_.authenticate(peer, request.headers);
    if (!caller) co_return fail(caller.error());
    Call call{request, *caller, *std::move(argument)};
    CO_TRY(co_await authorize(route, call));
    co_return co_await route.handler(call);
  }
  co_return fail(Fault::NotFound, "there is no such route");
}

Task<Result<>> Router::authorize(const Route& route, const Call& call) const {
  const ClientCertificate* certificate = call.caller.certificate();
  const bool kubelet = certificate != nullptr && !certificate->kubeletOf().empty();
  const bool joinToken = call.caller.proof == Caller::Proof::JoinToken;
  std::string_view needed;
  switch (route.access) {
    case Access::Anyone: co_return {};
    case Access::Joiner:
      if (joinToken || kubelet) co_return {};
      needed = "a join token or a kubelet's certificate";
      break;
    case Access::Kubelet:
      if (kubelet) co_return {};
      needed = "a kubelet's certificate";
      break;
    case Access::Administrator: {
      CO_TRY_ASSIGN(const bool allowed, co_await isAdministrator(route, call));
      if (allowed) co_return {};
      needed = "an administrator";
      break;
    }
    case Access::ApiServer:
      if (!joinToken) co_return {};
      needed = "Kubernetes credentials";
      break;
  }
  co_return fail(Fault::Forbidden, "{} may not {} {}: that takes {}", call.caller.describe(),
                 call.request.method, printable(call.request.path(), 200), needed);
}

Task<Result<bool>> Router::isAdministrator(const Route& route, const Call& call) const {
  const ClientCertificate* certificate = call.caller.certificate();
  if (certificate == nullptr && call.caller.proof != Caller::Proof::BearerToken) co_return false;
  const bool impersonating = call.request.headers.has("impersonate-user");
  if (certificate != nullptr && certificate->inGroup(kMastersGroup) && !impersonating) {
    co_return true;
  }
  const std::string_view path = call.request.isConnect() ? route.path : call.request.path();
  json::Object attributes{{"verb", lowerCase(call.request.method)}, {"path", path}};
  json::Object spec{{"nonResourceAttributes", std::move(attributes)}};
  co_return co_await review_(call, std::move(spec));
}

}  // namespace postern::auth
