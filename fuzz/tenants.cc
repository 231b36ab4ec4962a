// What crosses between a tenant and its host.

#include "base/json_edit.h"
#include "base/text.h"
#include "target.h"
#include "tenant/proxy/rules/kubelet_reports.h"
#include "tenant/proxy/rules/node_diff.h"
#include "tenant/proxy/rules/serving_names.h"
#include "tenant/sync/pod/refusals.h"
#include "tenant/sync/pod/spec.h"

namespace postern::fuzz {
namespace {

const tenant::TenantSpec kTenant{
    .name = "vc", .controlNamespace = "control", .hostNamespace = "host"};

const tenant::Owner* findOwnPod(kube::Kind /*kind*/, const kube::ObjectName& name) {
  static const tenant::Owner kOwner{{"shop", "web"}, "1"};
  return name == kube::ObjectName{"host", "own"} ? &kOwner : nullptr;
}

std::string filtered(std::string_view metrics, const tenant::proxy::FindOwner& findOwner) {
  tenant::proxy::MetricsFilter filter(findOwner);
  for (const std::string_view line : splitAt(metrics, '\n')) filter.add(line);
  return filter.text();
}

bool checkKubeletMetrics(std::string_view input) {
  // What a tenant with no pods gets has nothing left to take out, and names no pod.
  const auto nobody = [](kube::Kind, const kube::ObjectName&) { return nullptr; };
  const std::string totals = filtered(input, nobody);
  require(filtered(totals, nobody) == totals);
  for (const std::string_view line : splitAt(totals, '\n'))
    require(line.starts_with('#') || !line.contains("{pod=\"other\""));
  return filtered(input, findOwnPod).contains("shop");
}

bool checkKubeletSummary(std::string_view input) {
  const json::Value kept = tenant::proxy::filterSummary(jsonIn(input), findOwnPod);
  for (const json::Value& pod : json::items(kept, "/pods"))
    require(json::text(pod, "/podRef/namespace") == "shop");
  return !json::items(kept, "/pods").empty();
}

const Target kKubeletReports("kubelet-reports", eachOf<checkKubeletMetrics, checkKubeletSummary>,
                             {R"(# HELP a b
# TYPE a counter
a{pod="own",namespace="host",id="/c\"d",uid="2"} 1 2
a{pod="other",namespace="host"} 1
a{id="/",device="/dev/e",pod=""} 3
f 4
)",
                              R"({"node": {"cpu": {}},
  "pods": [{"podRef": {"namespace": "host", "name": "other"}},
    {"podRef": {"namespace": "host", "name": "own"},
     "volume": [{"pvcRef": {"namespace": "host", "name": "own"}}]}]})"});

bool checkKubeletHost(std::string_view input) {
  const auto node = tenant::proxy::kubeletAt(input, kTenant, {{"a", Ip::parse("10.43.0.9")}});
  require(!node || node->empty() || node == "a");
  return node.has_value();
}

const Target kKubeletHost("kubelet-host", checkKubeletHost,
                          {"a.nodes.cluster.local:10250", "10.43.0.9:10250"});

const json::Value kPod = jsonIn(R"j({"metadata": {"namespace": "shop", "name": "web", "uid": "1",
    "labels": {"a": "b"}},
  "spec": {"enableServiceLinks": true, "hostname": "c", "subdomain": "d", "dnsPolicy": "ClusterFirst",
    "dnsConfig": {"searches": ["e"]}, "imagePullSecrets": [{"name": "f"}],
    "tolerations": [{"key": "g", "effect": "NoSchedule"}],
    "containers": [{"name": "main", "envFrom": [{"secretRef": {"name": "h"}}], "env": [
      {"name": "I", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['a']"}}},
      {"name": "J", "valueFrom": {"configMapKeyRef": {"name": "k", "key": "l"}}}]}],
    "volumes": [{"name": "m", "secret": {"secretName": "n"}}, {"name": "o", "ephemeral": {}},
      {"name": "p", "projected": {"sources": [{"configMap": {"name": "q"}},
        {"downwardAPI": {"items": [{"fieldRef": {"fieldPath": "metadata.name"}}]}}]}}],
    "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
      {"labelSelector": {"matchLabels": {"a": "b"}}, "namespaces": ["r"], "namespaceSelector": {}}]}},
    "topologySpreadConstraints": [{"labelSelector": {}, "matchLabelKeys": ["a"]}]}})j");

// An API server gives each field its type, so only values and the lengths of lists are a tenant's
// to choose.
bool hasTypesOf(const json::Value& model, const json::Value& value) {
  if (model.kind() != value.kind()) return false;
  if (const auto* items = value.if_array()) {
    return std::ranges::all_of(*items, [&](const json::Value& item) {
      return std::ranges::any_of(model.get_array(),
                                 [&](const json::Value& one) { return hasTypesOf(one, item); });
    });
  }
  return !value.is_object() || std::ranges::all_of(value.get_object(), [&](const auto& member) {
    const json::Value* known = model.get_object().if_contains(member.key());
    return known != nullptr && hasTypesOf(*known, member.value());
  });
}

bool checkPod(std::string_view input) {
  const json::Value pod = jsonIn(input);
  if (!hasTypesOf(kPod, pod) || !json::at(pod, "/spec").is_object()) return false;
  if (json::text(pod, "/metadata/namespace").empty()) return false;  // Every pod has one.
  if (!tenant::sync::vetPodSpec(json::at(pod, "/spec"), {})) return false;
  const tenant::Names names(kTenant);
  const std::map<kube::ObjectName, tenant::sync::Inventory::Service> services{
      {{"shop", "db"}, {"10.43.0.9", {{"sql", "TCP", 5432}}}}};
  const std::map<std::string, kube::Labels> namespaces{{"shop", {{"a", "b"}}}};
  json::Value spec = tenant::sync::specOnHost(
      pod, {kTenant, names, services, namespaces, "10.43.0.2", "10.43.0.3", "shell"});
  // No name in the copy is left as the tenant wrote it.
  for (const char* pattern : {"/imagePullSecrets/*/name", "/volumes/*/secret/secretName",
                              "/volumes/*/projected/sources/*/configMap/name",
                              "/containers/*/envFrom/*/secretRef/name"}) {
    json::forEach(spec, pattern, [](json::Value& value) {
      const std::string name = json::text(value, "");
      require(name.empty() || name.ends_with("-x-vc") || (name.size() > 50 && name.size() <= 63));
    });
  }
  return true;
}

const Target kPodTranslation("pod", checkPod, {json::serialize(kPod)});

bool checkNodeDiff(std::string_view input) {
  static const json::Value kBefore = jsonIn(R"({"metadata": {"labels": {"a": "b"}},
    "spec": {"taints": [{"key": "postern/quarantine", "effect": "NoSchedule"}]}})");
  const auto diff = tenant::proxy::NodeDiff::between(kBefore, jsonIn(input), {});
  if (!diff) return false;
  const json::Value taints = json::at(diff->patchFor(kBefore), "/spec/taints");
  require(taints.is_null() || json::serialize(taints).contains(R"("postern/quarantine")"));
  std::ignore = diff->statusPatch();
  return true;
}

const Target kNodeDiff("node-diff", checkNodeDiff, {R"({"metadata": {"labels": {"a": "c"}},
  "spec": {"taints": [{"key": "postern/quarantine", "effect": "NoSchedule"},
    {"key": "d", "effect": "NoSchedule"}]}, "status": {"capacity": {"e.example/f": "1"}}})"});

}  // namespace
}  // namespace postern::fuzz
