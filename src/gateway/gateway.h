#pragma once

#include <optional>
#include <vector>

#include "gateway/node_proxy.h"
#include "gateway/upstream.h"

namespace postern::gateway {

struct Backends {
  UpstreamEndpoints apiServer;
  tls::Context kubeletClient;
};

// One loop's way to the Kubernetes API. With no backends, it says that there is none.
class Gateway {
 public:
  Gateway(Network& network, tunnel::Switchboard& switchboard,
          const std::optional<Backends>& backends);

  // They match every path, so they go last.
  std::vector<auth::Route> routes();
  Task<Result<bool>> review(const auth::Call& call, json::Object spec);

 private:
  [[nodiscard]] Result<> checkAvailable() const;
  Task<Result<http::Response>> passThrough(auth::Call& call);
  Task<Result<http::Response>> proxyToNode(auth::Call& call);

  tunnel::Switchboard& switchboard_;
  std::optional<Upstream> upstream_;
  std::optional<NodeProxy> nodeProxy_;
};

}  // namespace postern::gateway
