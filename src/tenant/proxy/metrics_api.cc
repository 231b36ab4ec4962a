#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "kube/selectors.h"
#include "kube/status.h"
#include "tenant/proxy/handlers.h"

namespace postern::tenant::proxy {
namespace {

constexpr kube::Kind kPodUsage{"/apis/metrics.k8s.io/v1beta1", "pods", "PodMetrics"};
constexpr kube::Kind kNodeUsage{"/apis/metrics.k8s.io/v1beta1", "nodes", "NodeMetrics"};
constexpr std::string_view kUsageVersion = "metrics.k8s.io/v1beta1";

constexpr std::string_view kGroup = R"({"name": "metrics.k8s.io",
  "versions": [{"groupVersion": "metrics.k8s.io/v1beta1", "version": "v1beta1"}],
  "preferredVersion": {"groupVersion": "metrics.k8s.io/v1beta1", "version": "v1beta1"}})";
constexpr std::string_view kResources = R"({"kind": "APIResourceList", "apiVersion": "v1",
  "groupVersion": "metrics.k8s.io/v1beta1", "resources": [
    {"name": "nodes", "singularName": "", "namespaced": false, "kind": "NodeMetrics",
     "verbs": ["get", "list"]},
    {"name": "pods", "singularName": "", "namespaced": true, "kind": "PodMetrics",
     "verbs": ["get", "list"]}]})";
constexpr std::string_view kAggregatedGroup = R"({"metadata": {"name": "metrics.k8s.io"},
  "versions": [{"version": "v1beta1", "freshness": "Current", "resources": [
    {"resource": "nodes", "singularResource": "", "scope": "Cluster", "verbs": ["get", "list"],
     "responseKind": {"group": "", "version": "", "kind": "NodeMetrics"}},
    {"resource": "pods", "singularResource": "", "scope": "Namespaced", "verbs": ["get", "list"],
     "responseKind": {"group": "", "version": "", "kind": "PodMetrics"}}]}]})";

std::unexpected<Error> noSuchResource() {
  return fail(Fault::NotFound, "the server could not find the requested resource");
}

// The tenant's objects that a request asks about, each with the metadata to show.
using MeasuredObjects = std::map<ObjectName, json::Value>;

Task<Result<MeasuredObjects>> measuredObjectsOf(Clusters& clusters, const kube::RequestInfo& info,
                                                kube::Kind kind) {
  MeasuredObjects measuredObjects;
  const auto add = [&](const json::Value& object) {
    json::Value& shown = measuredObjects[kube::nameOf(object)].emplace_object()["metadata"];
    shown.emplace_object();
    json::copy(json::at(object, "/metadata"), shown,
               {"/name", "/namespace", "/labels", "/creationTimestamp"});
  };
  if (info.verb == "get") {
    CO_TRY_ASSIGN(const json::Value object,
                  co_await clusters.tenant.get(kind.pathOf({info.inNamespace, info.name})));
    add(object);
    co_return measuredObjects;
  }
  const auto terms = kube::parseFieldSelector(info.fieldSelector);
  if (!terms) co_return fail(Fault::Invalid, "the field selector is malformed");
  CO_TRY(co_await kube::forEachObject(clusters.tenant, kind.pathIn(info.inNamespace),
                                      info.labelSelector, add));
  for (const kube::FieldTerm& term : *terms) {
    if (term.field != "metadata.name" && term.field != "metadata.namespace")
      co_return fail(Fault::Invalid, "field label not supported: {}", printable(term.field, 80));
    std::erase_if(measuredObjects, [&](const auto& entry) {
      const auto& [inNamespace, name] = entry.first;
      return ((term.field == "metadata.name" ? name : inNamespace) == term.value) != term.equal;
    });
  }
  co_return measuredObjects;
}

// The host's lists that hold these objects' figures.
std::set<std::string> listsFor(const Clusters& clusters, const MeasuredObjects& measuredObjects,
                               bool ofPods) {
  std::set<std::string> paths;
  for (const auto& [name, shown] : measuredObjects) {
    if (!ofPods) return {kNodeUsage.pathIn("")};
    const ObjectName onHost = clusters.names.onHost(name);
    if (clusters.syncer.ownerOf(kube::kPods, onHost) != nullptr)
      paths.insert(kPodUsage.pathIn(onHost.inNamespace));
  }
  return paths;
}

Task<Result<json::Array>> usageOf(Clusters& clusters, MeasuredObjects measuredObjects,
                                  bool ofPods) {
  const auto fillIn = [&](const json::Value& usage) {
    ObjectName name = kube::nameOf(usage);
    if (ofPods) {
      const tenant::Owner* owner = clusters.syncer.ownerOf(kube::kPods, name);
      if (owner == nullptr) return;
      name = owner->name;
    } else if (!clusters.syncer.nodes().contains(name.name)) {
      return;
    }
    if (const auto found = measuredObjects.find(name); found != measuredObjects.end())
      json::copy(usage, found->second, {"/timestamp", "/window", "/containers", "/usage"});
  };
  for (const std::string& path : listsFor(clusters, measuredObjects, ofPods)) {
    const auto listed = co_await kube::forEachObject(clusters.host, path, "", fillIn);
    if (!listed) co_return fail(hostFailure(listed.error(), "serve metrics.k8s.io"));
  }
  json::Array measured;
  for (auto& [name, usage] : measuredObjects) {
    if (!json::at(usage, "/timestamp").is_null()) measured.push_back(std::move(usage));
  }
  co_return measured;
}

}  // namespace

Reply listApiGroups(Clusters& clusters, auth::Call& call) {
  std::vector<std::string> types;
  for (const std::string_view type : splitList(call.request.headers.get("accept"))) {
    if (type.starts_with("application/json")) types.emplace_back(type);
  }
  types.emplace_back("application/json");
  Question question{.method = "GET", .target = "/apis", .accept = joinWith(types, ",")};
  CO_TRY_ASSIGN(Answer answer, co_await askAsCaller(clusters, call, std::move(question)));
  if (answer.status != 200) co_return answer.toResponse();
  CO_TRY_ASSIGN(json::Value list, json::parse(answer.body));
  const bool isAggregated = json::text(list, "/kind") == "APIGroupDiscoveryList";
  const std::string_view pointer = isAggregated ? "/items" : "/groups";
  json::Array groups;
  for (const json::Value& group : json::items(list, pointer)) {
    if (json::text(group, isAggregated ? "/metadata/name" : "/name") != "metrics.k8s.io")
      groups.push_back(group);
  }
  groups.push_back(json::parse(isAggregated ? kAggregatedGroup : kGroup).value());
  json::put(list, pointer, std::move(groups));
  answer.body = json::serialize(list);
  answer.headers.remove("etag");
  co_return answer.toResponse();
}

Reply describeMetricsApi(Clusters& /*clusters*/, auth::Call& call) {
  std::string_view path = call.info.path;
  if (path.ends_with('/')) path.remove_suffix(1);
  if (call.info.verb != "get") co_return noSuchResource();
  if (path == kPodUsage.prefix) co_return kube::jsonResponse(json::parse(kResources).value());
  if (path != "/apis/metrics.k8s.io") co_return noSuchResource();
  json::Value group = json::parse(kGroup).value();
  json::put(group, "/kind", "APIGroup");
  json::put(group, "/apiVersion", "v1");
  co_return kube::jsonResponse(group);
}

Reply readUsage(Clusters& clusters, auth::Call& call) {
  const kube::RequestInfo& info = call.info;
  const bool ofPods = info.resource == "pods";
  const bool isNamespaced = !info.inNamespace.empty();
  const bool exists =
      ofPods ? isNamespaced || info.verb != "get" : info.resource == "nodes" && !isNamespaced;
  if (!exists || info.version != "v1beta1" || !info.subresource.empty()) co_return noSuchResource();
  if (info.verb != "get" && info.verb != "list")
    co_return fail(Fault::Invalid, "metrics.k8s.io takes only get and list");
  CO_TRY_ASSIGN(MeasuredObjects measuredObjects,
                co_await measuredObjectsOf(clusters, info, ofPods ? kube::kPods : kube::kNodes));
  CO_TRY_ASSIGN(json::Array items, co_await usageOf(clusters, std::move(measuredObjects), ofPods));
  const std::string_view kind = (ofPods ? kPodUsage : kNodeUsage).name;
  if (info.verb == "list") {
    co_return kube::jsonResponse(json::Object{{"kind", fmt::format("{}List", kind)},
                                              {"apiVersion", kUsageVersion},
                                              {"metadata", json::Object()},
                                              {"items", std::move(items)}});
  }
  if (items.empty()) {
    co_return fail(Fault::NotFound, "{}.metrics.k8s.io \"{}\" not found", info.resource, info.name);
  }
  json::put(items[0], "/kind", json::Value(kind));
  json::put(items[0], "/apiVersion", json::Value(kUsageVersion));
  co_return kube::jsonResponse(items[0]);
}

}  // namespace postern::tenant::proxy
