#pragma once

#include "kube/api.h"
#include "tenant/proxy/credentials.h"

namespace postern::tenant::proxy {

// The host's API server, as the tenant's account there.
class HostClient {
 public:
  HostClient(Network& network, const HostAccess& access)
      : client_(network, access.endpoint),
        token_(access.token),
        api_(std::bind_front(&HostClient::send, this)) {}
  HostClient(const HostClient&) = delete;
  HostClient& operator=(const HostClient&) = delete;

  kube::Api& api() { return api_; }
  void use(const HostAccess& access) {
    client_.replaceEndpoint(access.endpoint);
    token_ = access.token;
  }

 private:
  Task<Result<http::Response>> send(http::Request request) {
    if (!token_.empty()) request.headers.set("authorization", "Bearer " + token_);
    return client_.send(std::move(request));
  }

  http::Client client_;
  std::string token_;
  kube::Api api_;
};

}  // namespace postern::tenant::proxy
