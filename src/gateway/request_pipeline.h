#pragma once

#include "auth/authenticator.h"
#include "gateway/audit/trail.h"
#include "gateway/filters/cors.h"
#include "gateway/filters/drain.h"
#include "gateway/filters/fairness.h"
#include "gateway/filters/kubelet_route.h"
#include "gateway/filters/observe.h"
#include "gateway/nodes.h"
#include "gateway/pod_streams/egress_dials.h"
#include "gateway/shared_pools.h"
#include "gateway/upstream/pool.h"

// gateway/ is the reverse proxy that stands before kube-apiserver. A TlsListener accepts
// connections, and a RequestPipeline takes each request through the filters to its route: one of
// Postern's own, or the API server. The server and a tenant's proxy are both built from these.

namespace postern::gateway {

// What the pipelines of all loops share. It must outlive them.
struct Setup {
  // An empty path opens nothing.
  Result<> openAuditLog(const LineLog::Options& file, audit::Policy policy, bool isStrict);
  Result<> openAccessLog(const std::string& path);
  void report(metrics::Report& report) const;

  Settings settings;
  filters::Cors cors;
  std::unique_ptr<audit::Log> auditLog;
  std::unique_ptr<LineLog> accessLog;
  auth::JoinPasswords joinPasswords;
  auth::AgentTrust agents;
  std::optional<KubeletAccess> kubeletClient;  // With Kubernetes.
  std::unique_ptr<SharedPools> pools = std::make_unique<SharedPools>(settings);
  std::unique_ptr<pod_streams::EgressDials> egressDials =
      std::make_unique<pod_streams::EgressDials>();
};

// With no path, all is logged at Metadata.
Result<audit::Policy> loadAuditPolicy(const std::string& path);

// One loop's filter chain, before a list of routes: a server's, or a tenant's.
class RequestPipeline {
 public:
  // Tokens and access are reviewed by the pool's API servers. It may be null. A tenant's pipeline
  // knows no nodes.
  RequestPipeline(const Setup& setup, Pool* pool, auth::Authenticator::Vouch vouch,
                  auth::Authenticator::CheckBootstrapToken checkBootstrapToken,
                  std::vector<auth::Route> routes, Nodes* nodes = nullptr);

  // The peer and the request must outlive the response.
  Task<http::Response> serve(const auth::Peer& peer, http::Request& request) {
    return chain_.serve(peer, request);
  }
  filters::Drain& drain() { return drain_; }
  void usePasswords(auth::JoinPasswords passwords) {
    authenticator_.usePasswords(std::move(passwords));
  }

  [[nodiscard]] const auth::Authenticator& authenticator() const { return authenticator_; }
  [[nodiscard]] const auth::Authorizer& authorizer() const { return authorizer_; }
  void report(metrics::Report& report) const;

 private:
  std::vector<Filter> allFilters(const Setup& setup, Nodes* nodes);

  std::unique_ptr<auth::Reviewer> reviewer_;
  auth::Authenticator authenticator_;
  auth::Authorizer authorizer_;
  std::vector<auth::Route> routes_;
  filters::Observe observe_;
  filters::Drain drain_;
  filters::Fairness fairness_;
  filters::KubeletRoute kubeletRoute_;
  Chain chain_;
};

// Allows system:masters, and asks the reviewer, if there is one, about anyone else.
auth::Authorizer allAuthorizers(auth::Reviewer* reviewer);

}  // namespace postern::gateway
