#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "kube/metrics_group.h"
#include "kube/status.h"
#include "tenant/proxy/handlers.h"

namespace postern::tenant::proxy {
namespace {

// The tenant's objects that a request asks about, each with the metadata to show.
using MeasuredObjects = std::map<ObjectName, json::Value>;

Task<Result<MeasuredObjects>> measuredObjectsOf(Clusters& clusters, const kube::RequestInfo& info,
                                                const kube::MetricsQuery& query) {
  const kube::Kind kind = query.kind == kube::kPodMetrics ? kube::kPods : kube::kNodes;
  MeasuredObjects measuredObjects;
  const auto add = [&](const json::Value& object) {
    if (!query.selects(kube::nameOf(object))) return;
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
  CO_TRY(co_await kube::forEachObject(clusters.tenant, kind.pathIn(info.inNamespace),
                                      info.labelSelector, add));
  co_return measuredObjects;
}

// The host's lists that hold these objects' figures.
std::set<std::string> listsFor(const Clusters& clusters, const MeasuredObjects& measuredObjects,
                               bool ofPods) {
  std::set<std::string> paths;
  for (const auto& [name, shown] : measuredObjects) {
    if (!ofPods) return {kube::kNodeMetrics.pathIn("")};
    const ObjectName onHost = clusters.names.onHost(name);
    if (clusters.syncer.ownerOf(kube::kPods, onHost) != nullptr)
      paths.insert(kube::kPodMetrics.pathIn(onHost.inNamespace));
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
    if (json::text(group, isAggregated ? "/metadata/name" : "/name") != kube::kMetricsGroup)
      groups.push_back(group);
  }
  groups.push_back(kube::metricsGroupEntry(isAggregated));
  json::put(list, pointer, std::move(groups));
  answer.body = json::serialize(list);
  answer.headers.remove("etag");
  co_return answer.toResponse();
}

Reply describeMetricsApi(Clusters& /*clusters*/, auth::Call& call) {
  CO_TRY_ASSIGN(const json::Value document, kube::describeMetricsGroup(call.info));
  co_return kube::jsonResponse(document);
}

Reply readUsage(Clusters& clusters, auth::Call& call) {
  const kube::RequestInfo& info = call.info;
  CO_TRY_ASSIGN(const auto query, kube::MetricsQuery::parse(info));
  const bool ofPods = query.kind == kube::kPodMetrics;
  CO_TRY_ASSIGN(MeasuredObjects measuredObjects, co_await measuredObjectsOf(clusters, info, query));
  CO_TRY_ASSIGN(json::Array items, co_await usageOf(clusters, std::move(measuredObjects), ofPods));
  const std::string_view kind = query.kind.name;
  if (info.verb == "list") {
    co_return kube::jsonResponse(json::Object{{"kind", fmt::format("{}List", kind)},
                                              {"apiVersion", kube::kMetricsVersion},
                                              {"metadata", json::Object()},
                                              {"items", std::move(items)}});
  }
  if (items.empty()) co_return fail(query.notFound({info.inNamespace, info.name}));
  json::put(items[0], "/kind", json::Value(kind));
  json::put(items[0], "/apiVersion", json::Value(kube::kMetricsVersion));
  co_return kube::jsonResponse(items[0]);
}

}  // namespace postern::tenant::proxy
