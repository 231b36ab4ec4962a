#include "tenant/setup/control.h"

#include "base/encoding.h"
#include "base/json_edit.h"
#include "base/text.h"
#include "tenant/isolation.h"
#include "tenant/names.h"
#include "tenant/setup/allowances.h"
#include "tenant/setup/flags.h"

namespace postern::tenant {
namespace {

OwnedObject inControl(const TenantSpec& tenantSpec, kube::Kind kind, std::string_view name) {
  return {kind, {tenantSpec.controlNamespace, std::string(name)}};
}

json::Value selectorOf(std::string_view component) {
  return kube::toJson({{std::string(kComponentLabel), std::string(component)}});
}

Task<Result<>> putApiService(OwnedObjects& own, const TenantSpec& tenantSpec) {
  const auto outside = HostPort::parse(tenantSpec.advertised);
  const OwnedObject endpoints = inControl(tenantSpec, kube::kEndpoints, kApiService);
  CO_TRY_ASSIGN(const json::Value before,
                co_await own.find(inControl(tenantSpec, kube::kServices, kApiService)));
  const bool hadSelector = !json::at(before, "/spec/selector").is_null();
  // The fake kubelets' host names lead here too.
  json::Value service = json::filledIn(R"({"spec": {"ports": [
          {"name": "https", "protocol": "TCP", "port": 443, "targetPort": "$PORT"},
          {"name": "kubelet", "protocol": "TCP", "port": "$KUBELET", "targetPort": "$PORT"}]}})",
                                       {{"PORT", kProxyPort}, {"KUBELET", kKubeletPort}});
  if (!outside) json::put(service, "/spec/selector", selectorOf(kControlPlaneComponent));
  if (!outside && !hadSelector) CO_TRY(co_await own.remove(endpoints));
  CO_TRY(co_await own.put(inControl(tenantSpec, kube::kServices, kApiService), std::move(service)));
  if (!outside) co_return {};
  if (hadSelector) {
    // The host's controller leaves these behind when a Service loses its selector.
    CO_TRY(co_await own.host().call(
        "DELETE",
        fmt::format("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector={}",
                    tenantSpec.controlNamespace, percentEncode("kubernetes.io/service-name=api")),
        {}));
  }
  json::Value subsets = json::filledIn(
      R"({"subsets": [{"addresses": [{"ip": "$IP"}],
                       "ports": [{"name": "https", "protocol": "TCP", "port": "$PORT"},
                                 {"name": "kubelet", "protocol": "TCP", "port": "$PORT"}]}]})",
      {{"IP", outside->host}, {"PORT", outside->port}});
  co_return co_await own.put(endpoints, std::move(subsets));
}

json::Value dnsService() {
  return json::filledIn(R"({"spec": {"selector": "$SELECTOR", "ports": [
          {"name": "dns", "protocol": "UDP", "port": 53, "targetPort": "$PORT"},
          {"name": "dns-tcp", "protocol": "TCP", "port": 53, "targetPort": "$PORT"}]}})",
                        {{"SELECTOR", selectorOf(kDnsComponent)}, {"PORT", kDnsPort}});
}

json::Value withData(json::Value secret, const Files& files) {
  json::Object data;
  for (const auto& [name, text] : files) data[name] = toBase64(text);
  json::put(secret, "/data", std::move(data));
  return secret;
}

}  // namespace

Task<Result<Url>> putControlNamespace(OwnedObjects& own, const TenantSpec& tenantSpec,
                                      std::vector<HostPort> hostApiServers) {
  json::Value home;
  json::put(home, "/metadata/name", json::Value(tenantSpec.controlNamespace));
  json::put(home, "/metadata/labels", kube::toJson(podSecurityLabels("baseline")));
  json::put(home, "/metadata/annotations",
            json::Object{{kIngressHostsAnnotation, joinWith(tenantSpec.ingressHosts, ",")}});
  CO_TRY(co_await own.putNamespace(std::move(home)));
  CO_TRY(co_await own.put(inControl(tenantSpec, kube::kPolicies, kIsolationPolicy),
                          controlPolicy(tenantSpec, hostApiServers)));
  CO_TRY(co_await own.put(inControl(tenantSpec, kube::kServices, kDnsService), dnsService()));
  CO_TRY(co_await putApiService(own, tenantSpec));
  CO_TRY_ASSIGN(const json::Value service,
                co_await own.find(inControl(tenantSpec, kube::kServices, kApiService)));
  co_return Url{.authority = {json::text(service, "/spec/clusterIP"), 443}};
}

Task<Result<json::Value>> findControlSecret(OwnedObjects& own, const std::string& tenant) {
  const std::string home = controlNamespaceOf(tenant);
  CO_TRY(co_await own.find({kube::kNamespaces, {"", home}}));
  co_return co_await own.find({kube::kSecrets, {home, std::string(kControlPlaneSecret)}});
}

Task<Result<>> putControlSecrets(OwnedObjects& own, const TenantSpec& tenantSpec, json::Value found,
                                 Files files) {
  files.erase(std::string(kHostKubeconfigFile));
  putFlags(files, tenantSpec, kMountedFolder);
  const kube::ObjectName name = inControl(tenantSpec, kube::kSecrets, kControlPlaneSecret).name;
  Result<json::Value> written;
  if (found.is_null()) {
    json::put(found, "/metadata/name", json::Value(name.name));
    json::put(found, "/metadata/labels",
              kube::toJson({{std::string(kOwnedByLabel), tenantSpec.name}}));
    written = co_await own.host().call("POST", kube::kSecrets.pathIn(name.inNamespace),
                                       withData(std::move(found), files));
  } else {
    written = co_await own.host().call("PUT", kube::kSecrets.pathOf(name),
                                       withData(std::move(found), files));
  }
  if (!written) co_return written.error().within("writing the host's Secret {}", name.text());
  std::erase_if(files, [](const auto& file) { return file.first != kDnsKubeconfigFile; });
  co_return co_await own.put(inControl(tenantSpec, kube::kSecrets, kDnsSecret),
                             withData({}, files));
}

Task<Result<>> removeNodeLifecycle(OwnedObjects& own, const TenantSpec& tenantSpec) {
  CO_TRY_ASSIGN(
      const json::Array services,
      co_await kube::listObjects(own.host(), kube::kServices.pathIn(tenantSpec.controlNamespace)));
  for (const json::Value& service : services) {
    if (kube::annotationOf(service, kNodeAnnotation).empty()) continue;
    // The host removes its Endpoints with it.
    const auto gone =
        co_await own.host().call("DELETE", kube::kServices.pathOf(kube::nameOf(service)), {});
    if (!gone && gone.error().fault != Fault::NotFound) co_return fail(gone.error());
  }
  co_return {};
}

}  // namespace postern::tenant
