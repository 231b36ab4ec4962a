#include "tenant/sync/vetting.h"

#include <algorithm>
#include <array>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/json_edit.h"
#include "tenant/sync/imports.h"
#include "tenant/sync/priorities.h"

namespace postern::tenant::sync {
namespace {

struct Workload {
  std::string_view group;
  std::string_view resource;
  std::string_view podTemplate = "/spec/template";
};
constexpr auto kWorkloads = std::to_array<Workload>({
    {"", "replicationcontrollers"},
    {"apps", "daemonsets"},
    {"apps", "deployments"},
    {"apps", "replicasets"},
    {"apps", "statefulsets"},
    {"batch", "cronjobs", "/spec/jobTemplate/spec/template"},
    {"batch", "jobs"},
});

// What only the host could give effect to. docs/reference/tenants.md has the same table.
struct HostsOwn {
  std::string_view group;
  std::string_view resource;
  std::string_view why;
};
constexpr auto kHostsOwn = std::to_array<HostsOwn>({
    {"", "bindings", "the host's scheduler chooses a pod's node"},
    {"", "nodes", "pods run on the host's nodes"},
    {"", "persistentvolumes", "claims are bound to the host's volumes"},
    {"", "pods/binding", "the host's scheduler chooses a pod's node"},
    {"networking.k8s.io", "servicecidrs", "the host allocates Services' addresses"},
    {"node.k8s.io", "runtimeclasses", "only the host's runtimes exist"},
    {"resource.k8s.io", "*", "the host allocates no device by it"},
    {"storage.k8s.io", "*", "claims use the host's storage"},
});

const Workload* workloadIn(const Write& write) {
  const auto* found = std::ranges::find_if(kWorkloads, [&](const Workload& one) {
    return one.group == write.group && one.resource == write.resource;
  });
  return found != kWorkloads.end() ? found : nullptr;
}

Result<> vetCreation(const Write& write) {
  const std::string path =
      write.subresource.empty() ? write.resource : write.resource + "/" + write.subresource;
  for (const auto& [group, resource, why] : kHostsOwn) {
    if (group == write.group && (resource == "*" || resource == path))
      return fail(Fault::Forbidden, "a virtual cluster takes no {}: {}", path, why);
  }
  return {};
}

bool changes(const Write& write, std::initializer_list<std::string_view> pointers) {
  return std::ranges::any_of(pointers, [&](std::string_view pointer) {
    return json::at(write.object, pointer) != json::at(write.before, pointer);
  });
}

Result<> vetNodeChange(const Context& context, const Write& write) {
  if (changes(write, {"/spec/unschedulable"}))
    return fail(Fault::Forbidden, "a cordon is refused: the host's scheduler would not see it");
  if (!changes(write, {"/metadata/labels", "/spec", "/status/capacity"})) return {};
  if (!context.tenantSpec.passesNodeChanges) {
    return fail(Fault::Forbidden,
                "a Node is the host's, and cannot be changed unless its operator gives "
                "--node-changes");
  }
  if (context.nodes.contains(kube::nameOf(write.object).name)) return {};
  return fail(Fault::Forbidden, "only a Node that runs this cluster's pods can be changed");
}

Task<Result<>> vetAutoscaler(Context& context, const Write& write) {
  const auto isOfUsage = [](const json::Value& metric) {
    return json::text(metric, "/type").ends_with("Resource");
  };
  if (context.tenantSpec.servesMetricsApi ||
      std::ranges::none_of(json::items(write.object, "/spec/metrics"), isOfUsage))
    co_return {};
  CO_TRY_ASSIGN(const bool hasOwn, co_await context.tenant.api().exists("/apis/metrics.k8s.io"));
  if (hasOwn) co_return {};
  co_return fail(Fault::Forbidden,
                 "it would get no figures for CPU or memory, unless the host's operator gives "
                 "--metrics-api");
}

// For a kind that would be copied, if the tenant had the right.
Task<Result<>> vetUncopied(Context& context, const Write& write) {
  if (write.resource != kube::kIngresses.plural) {
    co_return fail(Fault::Forbidden,
                   "{} have no effect until the host's operator runs `postern tenant init` again",
                   write.resource);
  }
  const ObjectName named{"", ingressClassOf(write.object)};
  if (!named.name.empty()) {
    CO_TRY_ASSIGN(const json::Value own,
                  co_await context.tenant.read(kube::kIngressClasses, named));
    if (!own.is_null()) co_return {};
  }
  co_return fail(Fault::Forbidden,
                 "this cluster may serve no host name, unless the host's operator gives "
                 "--ingress-host");
}

json::Value trialOf(const json::Value& form, const Write& write, kube::Kind kind) {
  json::Value object = form;
  json::put(object, "/apiVersion", "v1");
  json::put(object, "/kind", json::Value(kind.name));
  json::copy(write.object, object, {"/metadata/namespace"});
  json::put(object, "/metadata/name", json::Value("trial-" + toHex(randomBytes(4))));
  return object;
}

// Its controller would report a refused pod only in Events and conditions.
Task<Result<>> vetWorkload(const ReconcilerOf& reconcilerOf, const Write& write,
                           std::string_view podTemplate) {
  if (!changes(write, {podTemplate})) co_return {};
  json::Value pod = trialOf(json::at(write.object, podTemplate), write, kube::kPods);
  json::Array volumes = json::items(pod, "/spec/volumes");
  for (const json::Value& form : json::items(write.object, "/spec/volumeClaimTemplates")) {
    volumes.push_back(
        json::Object{{"name", json::text(form, "/metadata/name")}, {"emptyDir", json::Object()}});
    if (!write.before.is_null()) continue;
    const json::Value claim = trialOf(form, write, kube::kClaims);
    const Result<> vetted = co_await reconcilerOf(kClaimType).vet(Pair::ofTemplate(claim));
    if (!vetted) co_return vetted.error().within("its claims");
  }
  json::put(pod, "/spec/volumes", std::move(volumes));
  const Result<> vetted = co_await reconcilerOf(kPodType).vet(Pair::ofTemplate(std::move(pod)));
  if (!vetted) co_return vetted.error().within("its pods");
  co_return {};
}

Result<> vetAsImported(const Context& context, const Write& write) {
  for (const ObjectType objectType : context.types.imported()) {
    if (objectType.kind->group() != write.group || objectType.kind->plural != write.resource)
      continue;
    if (objectType == kIngressClassType &&
        !context.imported.contains({objectType, kube::nameOf(write.object)}))
      continue;
    return fail(Fault::Forbidden, "{} are the host's, and read-only here", write.resource);
  }
  return {};
}

}  // namespace

std::vector<VettedResource> vettedResources(const SyncedTypes& types) {
  std::vector<VettedResource> all{{"", "nodes/status"},
                                  {"", "pods/ephemeralcontainers"},
                                  {"", "pods/resize"},
                                  {"autoscaling", "horizontalpodautoscalers", "v2"}};
  const auto add = [&](kube::Kind kind) {
    const std::string_view version = kind.prefix.substr(kind.prefix.rfind('/') + 1);
    all.push_back({kind.group(), kind.plural, version});
  };
  for (const kube::Kind kind :
       {kube::kPods, kube::kEndpoints, kube::kClaims, kube::kEndpointSlices, kube::kPolicies,
        kube::kBudgets, kube::kIngresses, kube::kIngressClasses, kube::kPriorityClasses}) {
    add(kind);
  }
  for (const SyncedTypes::Extra& extra : types.extras()) add(extra.kind);
  for (const Workload& one : kWorkloads) all.push_back({one.group, one.resource});
  for (const HostsOwn& one : kHostsOwn) all.push_back({one.group, one.resource, "*"});
  return all;
}

Task<Result<>> vetWrite(Context& context, ReconcilerOf reconcilerOf, const Write& write) {
  if (isGoing(write.object)) co_return {};
  CO_TRY(vetAsImported(context, write));
  const std::string kind = json::text(write.object, "/kind");
  if (const auto objectType = context.types.findCopied(write.group, kind)) {
    if (objectType == kIngressType && isForOwnController(context, write.object)) co_return {};
    co_return co_await reconcilerOf(*objectType).vet(Pair::ofWrite(write), write.subresource);
  }
  if (write.before.is_null()) CO_TRY(vetCreation(write));
  if (const Workload* workload = workloadIn(write))
    co_return co_await vetWorkload(reconcilerOf, write, workload->podTemplate);
  if (kind == "Node") co_return vetNodeChange(context, write);
  if (kind == "HorizontalPodAutoscaler") co_return co_await vetAutoscaler(context, write);
  if (kind == "PriorityClass" && write.before.is_null())
    CO_TRY(classOnHost(context, priorityOfClass(write.object)));
  for (const kube::Kind& one :
       {kube::kEndpointSlices, kube::kPolicies, kube::kBudgets, kube::kIngresses}) {
    if (one.name == kind) co_return co_await vetUncopied(context, write);
  }
  co_return {};
}

}  // namespace postern::tenant::sync
