#pragma once

#include <functional>

#include "async/helper_pool.h"
#include "base/last_failure.h"
#include "kube/kubeconfig.h"
#include "net/http/client.h"

namespace postern::cli {

// Sends requests as a kubeconfig's user. A command may outlast a token or a certificate, so the
// kubeconfig is loaded again before a request, unless that was done within the last second.
class FreshClient {
 public:
  using Loader = std::function<Result<kube::Kubeconfig>()>;

  // With no loader, the credentials stay as they are.
  FreshClient(Network& network, http::Endpoint server, kube::Kubeconfig first, Loader loader)
      : client_(network, std::move(server)),
        current_(std::move(first)),
        loader_(std::move(loader)) {}

  Task<Result<http::Response>> send(http::Request request);
  // With the credentials that it has, so that no plugin runs.
  Task<Result<http::Response>> sendAsIs(http::Request request);

 private:
  Task<> reload();
  Result<> adopt(const Result<kube::Kubeconfig>& next);

  http::Client client_;
  kube::Kubeconfig current_;
  Loader loader_;
  size_t requests_ = 0;
  Clock::time_point loaded_ = Clock::now();  // When a reload last began or ended.
  LastFailure lastFailure_;
  HelperPool disk_{"reading the kubeconfig", 1, 64};
  TaskSet reloading_;
};

}  // namespace postern::cli
