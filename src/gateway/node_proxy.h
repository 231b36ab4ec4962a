#pragma once

#include "auth/authorizer.h"
#include "gateway/forwarder.h"
#include "gateway/kubelet_client.h"
#include "gateway/nodes.h"

namespace postern::gateway {

// Serves /api/v1/nodes/NAME/proxy. The API server refuses it for a node whose name it cannot look
// up, though it would never have dialled the answer. So the request goes there first, to be
// authorized, admitted and audited as ever. If it fails only on the name, and a review of our own
// allows it too, Postern takes it to the kubelet.
class NodeProxy {
 public:
  NodeProxy(const Forwarder& forwarder, const auth::Authorizer& authorizer, Nodes& nodes,
            KubeletClient& kubelets)
      : forwarder_(forwarder), authorizer_(authorizer), nodes_(nodes), kubelets_(kubelets) {}

  Task<Result<http::Response>> serve(auth::Call& call);

 private:
  Task<Result<>> authorize(auth::Call& call);
  Task<Result<http::Response>> complete(const auth::Call& call, HostPort kubelet,
                                        http::Request request);
  Task<Result<http::Response>> askKubelet(const HostPort& kubelet, http::Request request);

  const Forwarder& forwarder_;
  const auth::Authorizer& authorizer_;
  Nodes& nodes_;
  KubeletClient& kubelets_;
};

}  // namespace postern::gateway
