#include "gateway/gateway.h"

#include "gateway/node_metrics.h"

namespace postern::gateway {
namespace {

Task<Result<http::Response>> failWith(Error error) { co_return fail(std::move(error)); }

}  // namespace

Gateway::Gateway(const Setup& setup, Pool* pool, shared_watches::Feeds* feeds, Nodes& nodes,
                 auth::Authenticator::Vouch vouch,
                 auth::Authenticator::CheckBootstrapToken checkBootstrapToken,
                 std::vector<auth::Route> ownRoutes)
    : RequestPipeline(setup, pool, std::move(vouch), std::move(checkBootstrapToken),
                      withApiRoutes(std::move(ownRoutes), this), &nodes),
      nodes_(nodes) {
  if (pool == nullptr) return;
  forwarder_.emplace(*pool, setup.settings.forwarding);
  sharedWatches_.emplace(*feeds, setup.settings, authorizer(), *forwarder_);
  kubelets_.emplace(nodes, setup.kubeletClient.value());
  nodeProxy_.emplace(*forwarder_, authorizer(), nodes, *kubelets_);
}

std::vector<auth::Route> Gateway::withApiRoutes(std::vector<auth::Route> routes, Gateway* self) {
  const auto toNode = std::bind_front(&Gateway::proxyToNode, self);
  routes.push_back({"*", "/api/v1/nodes/{name}/proxy", auth::Access::ApiServer, toNode});
  routes.push_back({"*", "/api/v1/nodes/{name}/proxy/*", auth::Access::ApiServer, toNode});
  const auto toMetrics = std::bind_front(&Gateway::readKubeletMetrics, self);
  routes.push_back({"GET", "/api/v1/nodes/{name}/metrics", auth::Access::Administrator, toMetrics});
  routes.push_back(
      {"GET", "/api/v1/nodes/{name}/metrics/*", auth::Access::Administrator, toMetrics});
  routes.push_back(
      {"*", "/*", auth::Access::ApiServer, std::bind_front(&Gateway::passThrough, self)});
  return routes;
}

void Gateway::report(metrics::Report& report) const {
  RequestPipeline::report(report);
  if (sharedWatches_) sharedWatches_->report(report);
}

Result<> Gateway::checkAvailable() const {
  if (forwarder_) return nodes_.checkLoaded();
  return fail(Fault::Unavailable, "apiserver disabled: the server runs with no --kubeconfig");
}

Task<Result<http::Response>> Gateway::passThrough(auth::Call& call) {
  const Result<> available = checkAvailable();
  if (!available) return failWith(available.error());
  if (isKubeletsCreation(call))
    return answerCreation(call, *forwarder_, nodeCreation_, nodes_.localNode());
  if (isTlsBootstrap(call)) return forwardTlsBootstrap(call, *forwarder_, vetTlsBootstrap_);
  if (auto read = sharedWatches_->readOf(call))
    return sharedWatches_->serve(call, *std::move(read));
  return forwarder_->forward(call, call.request);
}

Task<Result<http::Response>> Gateway::proxyToNode(auth::Call& call) {
  const Result<> available = checkAvailable();
  return available ? nodeProxy_->serve(call) : failWith(available.error());
}

Task<Result<http::Response>> Gateway::readKubeletMetrics(auth::Call& call) {
  const Result<> available = checkAvailable();
  return available ? serveNodeMetrics(*kubelets_, call) : failWith(available.error());
}

}  // namespace postern::gateway
