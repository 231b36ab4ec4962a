#include "gateway/identity_headers.h"

#include "base/text.h"

namespace postern::gateway {

void dropCredentials(http::Request& request, const auth::Peer& peer) {
  http::Headers& headers = request.headers;
  const std::string upgrade(request.isUpgrade() ? headers.get("upgrade") : "");
  headers.removeHopByHop();
  std::vector<std::string> hops = headers.all("x-forwarded-for");
  hops.push_back(peer.address.host);
  headers.removeIf([](std::string_view name) {
    return name == "authorization" || name.starts_with(auth::kFrontProxyHeaders.prefix) ||
           name.starts_with(auth::kImpersonationHeaders.prefix) || name == "x-real-ip" ||
           name == "x-forwarded-for";
  });
  if (!upgrade.empty()) {
    headers.add("connection", "Upgrade");
    headers.add("upgrade", upgrade);
  }
  headers.add("x-forwarded-for", joinWith(hops, ", "));
}

void addIdentity(http::Headers& headers, const auth::Call& call, Forwarding mode) {
  if (mode == Forwarding::Impersonation) {
    call.user().addToHeaders(headers, auth::kImpersonationHeaders);
    return;
  }
  call.caller.user->addToHeaders(headers, auth::kFrontProxyHeaders);
  // As it was asked for: the API server checks each value, and adds the implied groups itself.
  if (call.impersonation) {
    call.impersonation->asked.addToHeaders(headers, auth::kImpersonationHeaders);
  }
}

Result<> keepCallersToken(http::Request& request, const auth::Call& call) {
  const std::string authorization(request.headers.get("authorization"));
  if (authorization.empty()) {
    return fail(
        Fault::Unauthenticated,
        "the token's user has a control character or an outer space, so the token must come "
        "in the Authorization header");
  }
  dropCredentials(request, call.caller.peer);
  request.headers.add("authorization", authorization);
  if (call.impersonation) {
    call.impersonation->asked.addToHeaders(request.headers, auth::kImpersonationHeaders);
  }
  return {};
}

}  // namespace postern::gateway
