#include "metrics_api/registration.h"

#include <array>
#include <string>
#include <utility>

#include "base/encoding.h"
#include "base/text.h"
#include "gateway/cluster_objects.h"
#include "kube/kinds.h"

namespace postern::metrics_api {
namespace {

// In the order of the manifests.
constexpr std::array kRegisteredKinds{
    kube::kServices, kube::Kind{"/apis/discovery.k8s.io/v1", "endpointslices", "EndpointSlice"},
    kube::kEndpoints, kube::Kind{"/apis/apiregistration.k8s.io/v1", "apiservices", "APIService"}};

Task<Result<>> registerApi(kube::Api& api, std::string caBundle) {
  const auto present = co_await api.get(std::string(kApiServicePath));
  if (!present && present.error().fault != Fault::NotFound) co_return fail(present.error());
  if (present && !isOwnApiService(*present)) {
    co_return fail(Fault::Conflict,
                   "{} leads to the Service {}/{}; remove that metrics server, or --metrics-api",
                   kApiServiceName, printable(json::text(*present, "/spec/service/namespace")),
                   printable(json::text(*present, "/spec/service/name")));
  }
  std::vector<json::Object> objects = manifests();
  objects.back()["spec"].as_object()["caBundle"] = toBase64(caBundle);
  for (size_t i = 0; i < objects.size(); ++i) {
    const std::string path = kRegisteredKinds.at(i).pathOf(kube::nameOf(objects[i]));
    CO_TRY(co_await api.apply(path, std::move(objects[i])));
  }
  co_return {};
}

}  // namespace

std::vector<json::Object> manifests() {
  using json::Object;
  const kube::ObjectName name{std::string(kServiceNamespace), std::string(kServiceName)};
  const Object port{{"name", "https"}, {"port", kEndpointPort}, {"protocol", "TCP"}};
  // Headless, so that kube-proxy makes no rules for it.
  const Object service{{"apiVersion", "v1"},
                       {"kind", "Service"},
                       {"metadata", Object{{"name", name.name}, {"namespace", name.inNamespace}}},
                       {"spec", Object{{"clusterIP", "None"}, {"ports", json::Array(1, port)}}}};
  const gateway::ServiceEndpoints endpoints =
      gateway::endpointsOf(name, {{std::string(kEndpointAddress), kEndpointPort}});
  const Object target{
      {"namespace", name.inNamespace}, {"name", name.name}, {"port", kEndpointPort}};
  const Object apiService{{"apiVersion", "apiregistration.k8s.io/v1"},
                          {"kind", "APIService"},
                          {"metadata", Object{{"name", kApiServiceName}}},
                          {"spec", Object{{"group", "metrics.k8s.io"},
                                          {"version", "v1beta1"},
                                          {"groupPriorityMinimum", 100},
                                          {"versionPriority", 100},
                                          {"insecureSkipTLSVerify", false},
                                          {"service", target}}}};
  return {service, endpoints.slice, endpoints.legacy, apiService};
}

bool isOwnApiService(const json::Value& apiService) {
  return json::text(apiService, "/spec/service/namespace") == kServiceNamespace &&
         json::text(apiService, "/spec/service/name") == kServiceName;
}

Task<> keepRegistered(kube::Api& api, std::function<std::string()> caBundle, Signal& changed) {
  return gateway::keep(
      "the metrics API's registration",
      [&api, bundle = std::move(caBundle)] { return registerApi(api, bundle()); }, changed);
}

}  // namespace postern::metrics_api
