#pragma once

#include "gateway/kubelet_client.h"
#include "gateway/node_creation.h"
#include "gateway/node_proxy.h"
#include "gateway/request_pipeline.h"
#include "gateway/shared_watches/shared_watches.h"
#include "gateway/tls_bootstrap.h"

namespace postern::gateway {

// A server's pipeline: Postern's own routes, and then the Kubernetes API.
class Gateway : public RequestPipeline {
 public:
  // With no pool and no feeds, it says that there is no API.
  Gateway(const Setup& setup, Pool* pool, shared_watches::Feeds* feeds, Nodes& nodes,
          auth::Authenticator::Vouch vouch,
          auth::Authenticator::CheckBootstrapToken checkBootstrapToken,
          std::vector<auth::Route> ownRoutes);

  // For the API calls by which a kubelet joins. It must be called before the first request.
  void vetKubeletsWith(VetTlsBootstrap vetTlsBootstrap, NodeCreation nodeCreation) {
    vetTlsBootstrap_ = std::move(vetTlsBootstrap);
    nodeCreation_ = std::move(nodeCreation);
  }
  // Only with a pool.
  KubeletClient& kubelets() { return kubelets_.value(); }
  void report(metrics::Report& report) const;

 private:
  static std::vector<auth::Route> withApiRoutes(std::vector<auth::Route> routes, Gateway* self);
  [[nodiscard]] Result<> checkAvailable() const;
  Task<Result<http::Response>> passThrough(auth::Call& call);
  Task<Result<http::Response>> proxyToNode(auth::Call& call);
  Task<Result<http::Response>> readKubeletMetrics(auth::Call& call);

  Nodes& nodes_;
  std::optional<Forwarder> forwarder_;
  std::optional<shared_watches::SharedWatches> sharedWatches_;
  std::optional<KubeletClient> kubelets_;
  std::optional<NodeProxy> nodeProxy_;
  VetTlsBootstrap vetTlsBootstrap_;
  NodeCreation nodeCreation_;
};

}  // namespace postern::gateway
