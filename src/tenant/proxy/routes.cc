#include "tenant/proxy/routes.h"

#include "net/http/query.h"
#include "tenant/proxy/handlers.h"
#include "tenant/proxy/rules/kubelet_reports.h"
#include "tenant/proxy/rules/serving_names.h"

namespace postern::tenant::proxy {
namespace {

using auth::Call;

// What the effective user must be allowed, before the handler runs.
enum class Review : uint8_t {
  AsAsked,    // The request's own verb and object.
  Get,        // Its object, with this verb whatever the method.
  Create,     // Likewise: a WebSocket is a GET, but runs commands.
  AsKubelet,  // What a kubelet would ask: get nodes/metrics, nodes/stats or else nodes/proxy.
  None,       // Only for a handler that acts as the caller, and never as Postern.
};

struct Route {
  std::string_view name;
  bool (*matches)(const Clusters&, const Call&);
  Review review;
  Reply (*handler)(Clusters&, Call&);
};

bool isCore(const Call& call, std::string_view resource, std::string_view subresource) {
  const kube::RequestInfo& info = call.info;
  return info.isResource && info.group.empty() && info.resource == resource &&
         info.subresource == subresource;
}

bool writesForReal(const Call& call) {
  const std::string& verb = call.info.verb;
  const bool writes =
      call.info.name.empty() ? verb == "create" : verb == "update" || verb == "patch";
  return writes && !http::Query(call.request.target).get("dryRun");
}

bool callsKubelet(const Clusters& clusters, const Call& call) {
  return kubeletAt(call.request.authority, clusters.tenantSpec, clusters.syncer.nodes())
      .has_value();
}
bool opensPodStream(const Clusters& /*clusters*/, const Call& call) {
  return isCore(call, "pods", "exec") || isCore(call, "pods", "attach") ||
         isCore(call, "pods", "portforward");
}
bool readsLog(const Clusters& /*clusters*/, const Call& call) {
  return isCore(call, "pods", "log");
}
bool proxiesToNode(const Clusters& /*clusters*/, const Call& call) {
  return isCore(call, "nodes", "proxy");
}
bool proxiesElsewhere(const Clusters& /*clusters*/, const Call& call) {
  return call.info.isResource && call.info.group.empty() && call.info.connects;
}
bool writesService(const Clusters& /*clusters*/, const Call& call) {
  return isCore(call, "services", "") && !call.info.inNamespace.empty() && writesForReal(call);
}
bool changesNode(const Clusters& clusters, const Call& call) {
  return clusters.tenantSpec.passesNodeChanges && !call.info.name.empty() &&
         (isCore(call, "nodes", "") || isCore(call, "nodes", "status")) && writesForReal(call);
}
bool readsUsage(const Clusters& clusters, const Call& call) {
  return clusters.tenantSpec.servesMetricsApi && call.info.group == "metrics.k8s.io";
}
bool discoversUsage(const Clusters& clusters, const Call& call) {
  return clusters.tenantSpec.servesMetricsApi &&
         (call.info.path + "/").starts_with("/apis/metrics.k8s.io/");
}
bool listsGroups(const Clusters& clusters, const Call& call) {
  return clusters.tenantSpec.servesMetricsApi && call.request.method == "GET" &&
         (call.info.path == "/apis" || call.info.path == "/apis/");
}
bool isFromAggregator(const Clusters& /*clusters*/, const Call& call) {
  return call.caller.proof == auth::Caller::Proof::FrontProxy;
}
bool connectsK3s(const Clusters& /*clusters*/, const Call& call) {
  return !call.info.isResource && call.info.path.ends_with("/v1-k3s/connect");
}
bool isAnything(const Clusters& /*clusters*/, const Call& /*call*/) { return true; }

// The tenant writes its pods' addresses and its Endpoints, and its API server would dial them from
// beside the control plane's keys.
Reply refuseProxy(Clusters& /*clusters*/, Call& /*call*/) {
  co_return fail(Fault::Forbidden,
                 "a virtual cluster does not serve pods/proxy or services/proxy; use "
                 "`kubectl port-forward`");
}

Reply connectK3s(Clusters& clusters, Call& call) {
  if (!call.user().name.starts_with(auth::kNodeUserPrefix))
    co_return fail(Fault::Forbidden, "only a node may open k3s's tunnel");
  co_return co_await passThrough(clusters, call);
}

// It would otherwise find its own OpenAPI documents here, and take them for those of the metrics.
Reply refuseAggregator(Clusters& /*clusters*/, Call& /*call*/) {
  co_return fail(Fault::NotFound, "only metrics.k8s.io is served to the API server");
}

// The first that matches is taken. docs/reference/tenants.md has the same table, and a test walks
// it.
constexpr auto kRoutes = std::to_array<Route>({
    {"kubelet", callsKubelet, Review::AsKubelet, answerAsKubelet},
    {"pod-stream", opensPodStream, Review::Create, connectToPod},
    {"pod-log", readsLog, Review::Get, readPodLog},
    {"node-proxy", proxiesToNode, Review::Get, proxyToKubelet},
    {"other-proxy", proxiesElsewhere, Review::AsAsked, refuseProxy},
    {"service-write", writesService, Review::AsAsked, writeService},
    {"node-change", changesNode, Review::AsAsked, changeNode},
    {"usage", readsUsage, Review::AsAsked, readUsage},
    {"usage-discovery", discoversUsage, Review::AsAsked, describeMetricsApi},
    {"api-groups", listsGroups, Review::None, listApiGroups},
    {"aggregator", isFromAggregator, Review::None, refuseAggregator},
    {"k3s-connect", connectsK3s, Review::None, connectK3s},
    {"api", isAnything, Review::None, passThrough},
});

kube::RequestInfo attributesOf(Review review, const Clusters& clusters, const Call& call) {
  kube::RequestInfo attributes = call.info;
  if (review == Review::Get) attributes.verb = "get";
  if (review == Review::Create) attributes.verb = "create";
  if (review != Review::AsKubelet) return attributes;
  const std::string_view part = kubeletSubresourceOf(call.info.path);
  return {
      .isResource = true,
      .verb = "get",
      .version = "v1",
      .resource = "nodes",
      .subresource = std::string(part.empty() ? "proxy" : part),
      .name =
          kubeletAt(call.request.authority, clusters.tenantSpec, clusters.syncer.nodes()).value()};
}

Reply serveIfAllowed(const Route& route, Clusters& clusters, const auth::Authorizer& authorizer,
                     Call& call) {
  kube::RequestInfo attributes = attributesOf(route.review, clusters, call);
  CO_TRY_ASSIGN(const auth::Verdict verdict, co_await authorizer(call.user(), attributes));
  call.annotate("authorization.k8s.io/decision", verdict.allows() ? "allow" : "forbid");
  call.annotate("authorization.k8s.io/reason", verdict.reason);
  if (verdict.allows()) co_return co_await route.handler(clusters, call);
  if (route.review == Review::AsKubelet)
    attributes.name.clear();  // The caller may know only an address.
  co_return auth::forbidden(call.user(), attributes, verdict.reason);
}

}  // namespace

Reply dispatch(Clusters& clusters, const auth::Authorizer& authorizer, Call& call) {
  const Route& route =
      *std::ranges::find_if(kRoutes, [&](const Route& one) { return one.matches(clusters, call); });
  call.annotate("postern/route", route.name);
  if (route.review == Review::None) return route.handler(clusters, call);
  return serveIfAllowed(route, clusters, authorizer, call);
}

}  // namespace postern::tenant::proxy
