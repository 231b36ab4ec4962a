#include "kube/metrics_group.h"

#include <algorithm>

#include "base/json_edit.h"
#include "base/text.h"

namespace postern::kube {
namespace {

// With no delete and no watch, the namespace controller and the garbage collector leave them alone.
constexpr std::string_view kMetricsGroupEntry = R"({"name": "metrics.k8s.io",
  "versions": [{"groupVersion": "metrics.k8s.io/v1beta1", "version": "v1beta1"}],
  "preferredVersion": {"groupVersion": "metrics.k8s.io/v1beta1", "version": "v1beta1"}})";
constexpr std::string_view kMetricsResources = R"({"kind": "APIResourceList", "apiVersion": "v1",
  "groupVersion": "metrics.k8s.io/v1beta1", "resources": [
    {"name": "nodes", "singularName": "", "namespaced": false, "kind": "NodeMetrics",
     "verbs": ["get", "list"]},
    {"name": "pods", "singularName": "", "namespaced": true, "kind": "PodMetrics",
     "verbs": ["get", "list"]}]})";
constexpr std::string_view kAggregatedMetricsGroup = R"({"metadata": {"name": "metrics.k8s.io"},
  "versions": [{"version": "v1beta1", "freshness": "Current", "resources": [
    {"resource": "nodes", "singularResource": "", "scope": "Cluster", "verbs": ["get", "list"],
     "responseKind": {"group": "", "version": "", "kind": "NodeMetrics"}},
    {"resource": "pods", "singularResource": "", "scope": "Namespaced", "verbs": ["get", "list"],
     "responseKind": {"group": "", "version": "", "kind": "PodMetrics"}}]}]})";

std::unexpected<Error> noSuchResource() {
  return fail(Fault::NotFound, "the server could not find the requested resource");
}

}  // namespace

json::Value metricsGroupEntry(bool isAggregated) {
  return json::parse(isAggregated ? kAggregatedMetricsGroup : kMetricsGroupEntry).value();
}

Result<json::Value> describeMetricsGroup(const RequestInfo& info) {
  std::string_view path = info.path;
  if (path.ends_with('/')) path.remove_suffix(1);
  if (info.verb != "get") return noSuchResource();
  if (path == kPodMetrics.prefix) return json::parse(kMetricsResources);
  if (path != "/apis/metrics.k8s.io") return noSuchResource();
  json::Value group = metricsGroupEntry(/*isAggregated=*/false);
  json::put(group, "/kind", "APIGroup");
  json::put(group, "/apiVersion", "v1");
  return group;
}

Result<MetricsQuery> MetricsQuery::parse(const RequestInfo& info) {
  const bool ofPods = info.resource == "pods";
  const bool isNamespaced = !info.inNamespace.empty();
  const bool exists =
      ofPods ? isNamespaced || info.verb != "get" : info.resource == "nodes" && !isNamespaced;
  if (!exists || info.group != kMetricsGroup || info.version != "v1beta1" ||
      !info.subresource.empty()) {
    return noSuchResource();
  }
  if (info.verb != "get" && info.verb != "list")
    return fail(Fault::Invalid, "metrics.k8s.io takes only get and list");
  auto terms = parseFieldSelector(info.fieldSelector);
  if (!terms) return fail(Fault::Invalid, "the field selector is malformed");
  for (const FieldTerm& term : *terms) {
    if (term.field != "metadata.name" && term.field != "metadata.namespace")
      return fail(Fault::Invalid, "field label not supported: {}", printable(term.field, 80));
  }
  return MetricsQuery{ofPods ? kPodMetrics : kNodeMetrics, *std::move(terms)};
}

bool MetricsQuery::selects(const ObjectName& object) const {
  return std::ranges::all_of(fields, [&](const FieldTerm& term) {
    const std::string& value = term.field == "metadata.name" ? object.name : object.inNamespace;
    return (value == term.value) == term.equal;
  });
}

Error MetricsQuery::notFound(const ObjectName& object) const {
  return {Fault::NotFound,
          fmt::format("{}.{} \"{}\" not found", kind.plural, kMetricsGroup, object.name)};
}

}  // namespace postern::kube
