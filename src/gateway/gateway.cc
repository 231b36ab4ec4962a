#include "gateway/gateway.h"

namespace postern::gateway {

Gateway::Gateway(Network& network, tunnel::Switchboard& switchboard,
                 const std::optional<Backends>& backends)
    : switchboard_(switchboard) {
  if (!backends) return;
  upstream_.emplace(network, backends->apiServer);
  nodeProxy_.emplace(*upstream_, switchboard, backends->kubeletClient);
}

std::vector<auth::Route> Gateway::routes() {
  using enum auth::Access;
  return {
      {"*", "/api/v1/nodes/{name}/proxy/*", ApiServer,
       std::bind_front(&Gateway::proxyToNode, this)},
      {"*", "/*", ApiServer, std::bind_front(&Gateway::passThrough, this)},
  };
}

Task<Result<bool>> Gateway::review(const auth::Call& call, json::Object spec) {
  if (!upstream_) co_return false;
  CO_TRY(checkAvailable());
  co_return co_await upstream_->review(call, std::move(spec));
}

Result<> Gateway::checkAvailable() const {
  if (upstream_) return switchboard_.checkRecordsLoaded();
  return fail(Fault::Unavailable, "apiserver disabled: the server runs with no --kubeconfig");
}

Task<Result<http::Response>> Gateway::passThrough(auth::Call& call) {
  CO_TRY(checkAvailable());
  co_return co_await upstream_->forward(std::move(call.request), call.caller);
}

Task<Result<http::Response>> Gateway::proxyToNode(auth::Call& call) {
  CO_TRY(checkAvailable());
  co_return co_await nodeProxy_->serve(call);
}

}  // namespace postern::gateway
