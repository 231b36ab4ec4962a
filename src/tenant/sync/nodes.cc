#include "tenant/sync/nodes.h"

#include "base/json_edit.h"
#include "tenant/sync/metadata.h"
#include "tenant/sync/node_facts.h"

namespace postern::tenant::sync {
namespace {

constexpr std::string_view kFakeNodeLabel = "vcluster.loft.sh/fake-node";

// The host's facts go over this.
constexpr std::string_view kNodeForm = R"({
  "apiVersion": "v1", "kind": "Node",
  "metadata": {"name": "$name", "labels": {"vcluster.loft.sh/fake-node": "true",
               "kubernetes.io/hostname": "$label", "kubernetes.io/os": "linux"}},
  "status": {
    "daemonEndpoints": {"kubeletEndpoint": {"Port": "$port"}},
    "nodeInfo": {"operatingSystem": "linux", "osImage": "Shown by Postern"},
    "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady",
                    "lastHeartbeatTime": "$now", "lastTransitionTime": "$now"}]}})";

constexpr std::string_view kKubeletServiceForm = R"({
  "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "$namespace", "name": "$name"},
  "spec": {"ports": [{"name": "https", "port": "$port", "targetPort": "$target"}]}})";

// A proxy outside the cluster has its address written down, where one inside is selected.
Task<Result<>> copyApiEndpoints(Context& context, const ObjectName& service) {
  CO_TRY_ASSIGN(json::Value wanted,
                co_await context.host.read(kube::kEndpoints, kube::nameOf(context.apiService)));
  if (wanted.is_null()) co_return fail(Fault::Unavailable, "the proxy's Service has no endpoints");
  CO_TRY_ASSIGN(json::Value present, co_await context.host.read(kube::kEndpoints, service));
  json::copy(present, wanted, {"/metadata"});
  json::put(wanted, "/metadata/namespace", json::Value(service.inNamespace));
  json::put(wanted, "/metadata/name", json::Value(service.name));
  CO_TRY(co_await context.host.write(kube::kEndpoints, std::move(present), std::move(wanted)));
  co_return {};
}

// Gives its address, if the node is used.
Task<Result<std::optional<Ip>>> keepKubeletService(Context& context, const std::string& node,
                                                   bool isUsed) {
  const ObjectName name{context.tenantSpec.controlNamespace, context.names.nodeService(node)};
  CO_TRY_ASSIGN(json::Value service, co_await context.host.read(kube::kServices, name));
  const bool isOwn = kube::annotationOf(service, tenant::kNodeAnnotation) == node;
  if (!isUsed) {
    if (isOwn) CO_TRY(co_await context.host.remove(kube::kServices, std::move(service)));
    co_return std::nullopt;
  }
  if (context.apiService.is_null()) co_return fail(Fault::Unavailable, "the proxy has no Service");
  if (service.is_null()) {
    service =
        json::filledIn(kKubeletServiceForm,
                       {{"namespace", name.inNamespace},
                        {"name", name.name},
                        {"port", tenant::kKubeletPort},
                        {"target", json::at(context.apiService, "/spec/ports/0/targetPort")}});
    json::copy(context.apiService, service, {"/spec/selector"});
    annotate(service, tenant::kNodeAnnotation, node);
    CO_TRY_ASSIGN(service, co_await context.host.create(kube::kServices, std::move(service)));
  } else if (!isOwn) {
    co_return fail(Fault::Conflict, "Service {} is not this node's", name.text());
  }
  if (json::at(service, "/spec/selector").is_null())
    CO_TRY(co_await copyApiEndpoints(context, name));
  co_return Ip::parse(json::text(service, "/spec/clusterIP"));
}

json::Array addressesOfNode(const Context& context, const std::string& node,
                            const std::optional<Ip>& address) {
  json::Array addresses;
  if (address)
    addresses.push_back(json::Object{{"type", "InternalIP"}, {"address", address->text()}});
  addresses.push_back(
      json::Object{{"type", "Hostname"}, {"address", context.names.nodeHostName(node)}});
  return addresses;
}

json::Value factsOf(const Context& context, const std::string& name) {
  const auto found = context.nodeFacts.find(name);
  return found != context.nodeFacts.end() ? found->second : json::Value();
}

Task<Result<>> showNode(Context& context, const std::string& name, json::Value node,
                        json::Array addresses) {
  json::Value wanted = node;
  if (node.is_null()) {
    wanted = json::filledIn(kNodeForm, {{"name", name},
                                        {"label", tenant::joinName({name})},
                                        {"port", tenant::kKubeletPort},
                                        {"now", formatTime(wallNow())}});
  }
  if (const json::Value facts = factsOf(context, name); !facts.is_null()) applyFacts(facts, wanted);
  json::put(wanted, "/status/addresses", std::move(addresses));
  json::Value withOldStatus = wanted;
  if (!node.is_null()) json::copy(node, withOldStatus, {"/status"});
  CO_TRY_ASSIGN(node, co_await context.tenant.write(kube::kNodes, node, std::move(withOldStatus)));
  co_return co_await context.tenant.giveStatus(kube::kNodes, std::move(node), wanted);
}

}  // namespace

void noteHostNode(Context& context, const ObjectName& name, const json::Value* node) {
  if (node == nullptr) {
    context.nodeFacts.erase(name.name);
  } else {
    json::Value facts = factsOfNode(*node, context.settings.protectedTaints);
    if (std::exchange(context.nodeFacts[name.name], facts) == facts) return;
  }
  // A change that the tenant is passing on has yet to be written to its own Node.
  context.queue.addAfter({kNodeType, name}, context.tenantSpec.passesNodeChanges ? 1s : 0s);
}

Task<Result<>> reconcileNode(Context& context, std::string name) {
  const bool isUsed = context.inventory.isNodeUsed(name);
  if (!isUsed && context.nodes.erase(name) > 0) context.addressesChanged.notify();
  // Pods wait for their node, and must not for its Service.
  Result<std::optional<Ip>> address = std::nullopt;
  if (context.tenantSpec.servesKubeletMetrics)
    address = co_await keepKubeletService(context, name, isUsed);
  CO_TRY_ASSIGN(json::Value node, co_await context.tenant.read(kube::kNodes, {"", name}));
  if (isUsed) {
    const std::optional<Ip> shown = address ? *address : context.nodes[name];
    if (!context.nodes.contains(name) || context.nodes[name] != shown || !address)
      context.addressesChanged.notify();
    context.nodes[name] = shown;
    CO_TRY(
        co_await showNode(context, name, std::move(node), addressesOfNode(context, name, shown)));
  } else if (isForTenants(factsOf(context, name))) {
    CO_TRY(co_await showNode(context, name, std::move(node), addressesOfNode(context, name, {})));
  } else if (kube::labelOf(node, kFakeNodeLabel) == "true") {
    CO_TRY(co_await context.tenant.remove(kube::kNodes, std::move(node)));
  }
  if (!address) co_return address.error().within("making its kubelet's Service");
  co_return {};
}

}  // namespace postern::tenant::sync
