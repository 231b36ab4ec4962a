#include "metrics_api/registration.h"

#include <string>

#include "gateway/cluster_objects.h"

namespace postern::metrics_api {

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

}  // namespace postern::metrics_api
