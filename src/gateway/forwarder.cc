#include "gateway/forwarder.h"

#include "gateway/identity_headers.h"

namespace postern::gateway {

Task<Result<http::Response>> Forwarder::forward(const auth::Call& call,
                                                http::Request& request) const {
  using enum ConnectionKey::Credentials;
  const bool upgrade = request.isUpgrade();
  const bool reads = request.method == "GET" || request.method == "HEAD";
  Pool::Handling handling{.connectionKey = {None, call.floods},
                          .harmless = reads && !upgrade && !call.info.connects,
                          .streams = call.info.isLongRunning};
  // Any other proof is refused by the authenticator if its user does not fit.
  const bool needsToken =
      call.caller.proof == auth::Caller::Proof::BearerToken && !call.caller.user->fitsInHeaders();
  if (needsToken) {
    CO_TRY(keepCallersToken(request, call));
  } else {
    dropCredentials(request, call.caller.peer);
  }
  if (call.caller.isKubernetesUser() && !needsToken) {
    addIdentity(request.headers, call, mode_);
    handling.connectionKey.credentials = mode_ == Forwarding::FrontProxy ? FrontProxy : Postern;
  }
  // Someone else's cluster may stand behind a proxy that routes by host.
  if (mode_ == Forwarding::Impersonation) request.authority.clear();
  CO_TRY_ASSIGN(http::Response response, co_await pool_.send(request, handling));
  co_return vetResponse(std::move(response), upgrade);
}

Result<http::Response> vetResponse(http::Response response, bool toUpgrade) {
  if (response.switched) return response;
  if (toUpgrade && response.status < 400) {
    return fail(Fault::Unreachable, "the backend answered an upgrade with status {}",
                response.status);
  }
  response.headers.removeHopByHop();
  return response;
}

}  // namespace postern::gateway
