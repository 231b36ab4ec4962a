#pragma once

#include "base/descriptor.h"
#include "gateway/kubelet_client.h"
#include "kube/watch.h"
#include "metrics_api/aggregator_trust.h"
#include "metrics_api/resources.h"
#include "net/tls/context.h"

// metrics_api/ serves metrics.k8s.io, which kubectl top and the autoscaler read. metrics-server
// dials each node's address, and cannot reach one behind NAT; this scrapes through the tunnels. To
// the API server it is an extension API server like any other.

namespace postern::metrics_api {

// A server has one, on one worker's loop.
class Service {
 public:
  // The authorizer and the client must outlive it.
  Service(kube::Api::Sender sender, const auth::Authorizer& authorizer,
          gateway::KubeletClient& kubelets);

  // Serves a connection that an API server has dialled.
  void accept(Descriptor dialled, const tls::Context& serving);
  void report(metrics::Report& report) const { scraper_.report(report); }

 private:
  Task<> markWhenListed();
  Task<> serve(Descriptor dialled, tls::Context serving);
  Task<http::Response> answer(const pki::Chain& chain, http::Request& request);

  kube::Api api_;
  AggregatorTrust trust_;
  Inventory inventory_;
  Scraper scraper_;
  Resources resources_;
  kube::Watch trustWatch_;
  kube::Watch nodeWatch_;
  kube::Watch podWatch_;
  TaskSet background_;
  TaskSet connections_;
};

}  // namespace postern::metrics_api
