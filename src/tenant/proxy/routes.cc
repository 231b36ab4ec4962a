#include "tenant/proxy/routes.h"

#include "net/http/query.h"
#include "tenant/proxy/handlers.h"
#include "tenant/proxy/rules/kubelet_reports.h"
#include "tenant/proxy/rules/serving_names.h"
#include "tenant/proxy/rules/unsynced.h"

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
  bool (*matches)(const Sides&, const Call&);
  Review review;
  Reply (*handler)(Sides&, Call&);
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

bool callsKubelet(const Sides& sides, const Call& call) {
  return kubeletAt(call.request.authority, sides.charter, sides.syncer.nodes()).has_value();
}
bool opensPodStream(const Sides& /*sides*/, const Call& call) {
  return isCore(call, "pods", "exec") || isCore(call, "pods", "attach") ||
         isCore(call, "pods", "portforward");
}
bool readsLog(const Sides& /*sides*/, const Call& call) { return isCore(call, "pods", "log"); }
bool proxiesToNode(const Sides& /*sides*/, const Call& call) {
  return isCore(call, "nodes", "proxy");
}
bool proxiesElsewhere(const Sides& /*sides*/, const Call& call) {
  return call.info.isResource && call.info.group.empty() && call.info.connects;
}
bool writesService(const Sides& /*sides*/, const Call& call) {
  return isCore(call, "services", "") && !call.info.inNamespace.empty() && writesForReal(call);
}
bool changesNode(const Sides& sides, const Call& call) {
  return sides.charter.passesNodeChanges && !call.info.name.empty() &&
         (isCore(call, "nodes", "") || isCore(call, "nodes", "status")) && writesForReal(call);
}
bool readsUsage(const Sides& sides, const Call& call) {
  return sides.charter.servesMetricsApi && call.info.group == "metrics.k8s.io";
}
bool discoversUsage(const Sides& sides, const Call& call) {
  return sides.charter.servesMetricsApi &&
         (call.info.path + "/").starts_with("/apis/metrics.k8s.io/");
}
bool listsGroups(const Sides& sides, const Call& call) {
  return sides.charter.servesMetricsApi && call.request.method == "GET" &&
         (call.info.path == "/apis" || call.info.path == "/apis/");
}
bool connectsK3s(const Sides& /*sides*/, const Call& call) {
  return !call.info.isResource && call.info.path.ends_with("/v1-k3s/connect");
}
bool isAnything(const Sides& /*sides*/, const Call& /*call*/) { return true; }

// The tenant writes its pods' addresses and its Endpoints, and its API server would dial them from
// beside the control plane's keys.
Reply refuseProxy(Sides& /*sides*/, Call& /*call*/) {
  co_return fail(Fault::Forbidden,
                 "a virtual cluster does not serve pods/proxy or services/proxy; use "
                 "`kubectl port-forward`");
}

Reply connectK3s(Sides& sides, Call& call) {
  if (!call.user().name.starts_with(auth::kNodeUserPrefix))
    co_return fail(Fault::Forbidden, "only a node may open k3s's tunnel");
  co_return co_await passThrough(sides, call);
}

Reply passAndWarn(Sides& sides, Call& call) {
  CO_TRY_ASSIGN(http::Response response, co_await passThrough(sides, call));
  if (std::string warning = unsyncedWarning(call.info); !warning.empty() && response.status < 300)
    call.warnings.push_back(std::move(warning));
  co_return response;
}

// The first that matches is taken. docs/tenant-proxy.md has the same table, and a test walks it.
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
    {"k3s-connect", connectsK3s, Review::None, connectK3s},
    {"api", isAnything, Review::None, passAndWarn},
});

kube::RequestInfo wishOf(Review review, const Sides& sides, const Call& call) {
  kube::RequestInfo wish = call.info;
  if (review == Review::Get) wish.verb = "get";
  if (review == Review::Create) wish.verb = "create";
  if (review != Review::AsKubelet) return wish;
  const std::string_view part = kubeletSubresourceOf(call.info.path);
  return {.isResource = true,
          .verb = "get",
          .version = "v1",
          .resource = "nodes",
          .subresource = std::string(part.empty() ? "proxy" : part),
          .name = kubeletAt(call.request.authority, sides.charter, sides.syncer.nodes()).value()};
}

Reply serveIfAllowed(const Route& route, Sides& sides, const auth::Authorizer& authorizer,
                     Call& call) {
  kube::RequestInfo wish = wishOf(route.review, sides, call);
  CO_TRY_ASSIGN(const auth::Verdict verdict, co_await authorizer(call.user(), wish));
  call.annotate("authorization.k8s.io/decision", verdict.allows() ? "allow" : "forbid");
  call.annotate("authorization.k8s.io/reason", verdict.reason);
  if (verdict.allows()) co_return co_await route.handler(sides, call);
  if (route.review == Review::AsKubelet) wish.name.clear();  // The caller may know only an address.
  co_return auth::forbidden(call.user(), wish, verdict.reason);
}

}  // namespace

Reply dispatch(Sides& sides, const auth::Authorizer& authorizer, Call& call) {
  const Route& route =
      *std::ranges::find_if(kRoutes, [&](const Route& one) { return one.matches(sides, call); });
  call.annotate("postern/route", route.name);
  if (route.review == Review::None) return route.handler(sides, call);
  return serveIfAllowed(route, sides, authorizer, call);
}

}  // namespace postern::tenant::proxy
