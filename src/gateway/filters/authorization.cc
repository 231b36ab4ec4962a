#include "base/text.h"
#include "gateway/filters/filters.h"

namespace postern::gateway::filters {
namespace {

// Not by a bootstrap token that the API server has judged, without its terms.
bool isBootstrapper(const auth::Caller& caller) {
  return caller.user->inGroup(auth::kBootstrappersGroup) &&
         !caller.user->name.starts_with(auth::kBootstrapUserPrefix);
}

Answer turnAway(Exchange& exchange, std::string_view needed) {
  exchange.annotate("authorization.k8s.io/decision", "forbid");
  const std::string who = exchange.impersonation
                              ? fmt::format("user \"{}\"", printable(exchange.user().name))
                              : exchange.caller.describe();
  return refuse({Fault::Forbidden,
                 fmt::format("{} may not {} {}: that takes {}", who, exchange.request.method,
                             printable(exchange.request.path(), 200), needed)});
}

Answer review(const auth::Authorizer& authorizer, Exchange& exchange, Next next) {
  const auto verdict = co_await authorizer(exchange.user(), exchange.info);
  if (!verdict) co_return co_await refuse(verdict.error());
  exchange.annotate("authorization.k8s.io/decision", verdict->allows() ? "allow" : "forbid");
  exchange.annotate("authorization.k8s.io/reason", verdict->reason);
  if (verdict->allows()) co_return co_await next(exchange);
  if (exchange.route->access == auth::Access::ApiServer || exchange.info.isResource) {
    co_return auth::forbidden(exchange.user(), exchange.info, verdict->reason);
  }
  co_return co_await turnAway(exchange, "an administrator");
}

}  // namespace

Answer authorization(const auth::Authorizer& authorizer, bool preauthorizes, Exchange& exchange,
                     Next next) {
  const auth::Caller& caller = exchange.caller;
  const bool kubelet =
      caller.certificate() != nullptr && !caller.certificate()->kubeletOf().empty();
  const bool joinToken = caller.proof == auth::Caller::Proof::JoinToken;
  switch (exchange.route->access) {
    case auth::Access::Anyone: return next(exchange);
    case auth::Access::Joiner:
      if (joinToken || kubelet || isBootstrapper(caller)) return next(exchange);
      return turnAway(exchange, "a join token or a kubelet's certificate");
    case auth::Access::Kubelet:
      return kubelet ? next(exchange) : turnAway(exchange, "a kubelet's certificate");
    case auth::Access::KonnectivityAgent:
      if (caller.proof == auth::Caller::Proof::KonnectivityAgent) return next(exchange);
      return turnAway(exchange,
                      "an agent that --konnectivity-agent or --konnectivity-ca-file names");
    case auth::Access::Administrator:
      if (caller.isKubernetesUser()) return review(authorizer, exchange, next);
      return turnAway(exchange, "an administrator");
    case auth::Access::ServerToken:
      if (caller.proof == auth::Caller::Proof::ServerToken) return next(exchange);
      return turnAway(exchange, "the server token");
    case auth::Access::Peer:
      if (caller.proof == auth::Caller::Proof::Peer) return next(exchange);
      return turnAway(exchange, "another server of this cluster");
    case auth::Access::ApiServer:
      if (joinToken) break;
      return preauthorizes ? review(authorizer, exchange, next) : next(exchange);
  }
  return turnAway(exchange, "Kubernetes credentials");
}

}  // namespace postern::gateway::filters
