#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "auth/authorizer.h"
#include "base/expiring_cache.h"
#include "base/rate_limit.h"
#include "gateway/chain.h"
#include "gateway/forwarder.h"
#include "gateway/nodes.h"

namespace postern::gateway::filters {

// Refuses a request that the API server would take to another node's kubelet. Its dial names only a
// host, which stays with the first node to report it, but the request says which node is meant.
class KubeletRoute {
 public:
  struct Target {
    std::string node;
    std::optional<uint16_t> port;  // If it is not the kubelet's.
  };
  // The node is empty unless the request is known to lead to one.
  static Target targetOf(const Exchange& exchange);

  // Without a pool and nodes it refuses nothing.
  KubeletRoute(Pool* pool, Forwarding forwarding, const auth::Authorizer& authorizer, Nodes* nodes);

  Task<http::Response> operator()(Exchange& exchange, Next next);

 private:
  using Hosts = std::vector<Nodes::Host>;

  Task<http::Response> check(Target target, Exchange& exchange, Next next);
  Task<Result<size_t>> findDialledHost(const std::string& node, const Hosts& hosts);
  Task<Result<std::string>> provokeDial(const std::string& node);

  std::optional<Forwarder> forwarder_;
  const auth::Authorizer& authorizer_;
  Nodes* nodes_;
  ExpiringCache<size_t> dialledHosts_;      // By a node and its hosts.
  static inline RateLimit logging_{10, 1};  // All loops write to one log.
};

}  // namespace postern::gateway::filters
