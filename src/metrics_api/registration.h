#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "async/loop.h"
#include "base/json.h"
#include "kube/api.h"

// How the API server finds the metrics API. An APIService leads to a Service, whose one endpoint is
// an address that every server answers itself when it is dialled on the egress socket. So each API
// server asks its own Postern, and there are no servers' addresses to keep.
namespace postern::metrics_api {

constexpr std::string_view kApiServiceName = "v1beta1.metrics.k8s.io";
constexpr std::string_view kApiServicePath =
    "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io";
constexpr std::string_view kServiceNamespace = "kube-system";
constexpr std::string_view kServiceName = "postern-metrics";
// What the API server looks for in the certificate.
constexpr std::string_view kServingName = "postern-metrics.kube-system.svc";
// The ConfigMap in kube-system by which API servers say how to recognize them.
constexpr std::string_view kAggregatorTrustName = "extension-apiserver-authentication";
// A multicast address for documentation. No machine or pod has it, and a kernel refuses TCP to it,
// so a dial that misses Postern goes nowhere. A name would not do: with aggregator routing, the API
// server refuses an ExternalName Service.
constexpr std::string_view kEndpointAddress = "233.252.0.1";
constexpr uint16_t kEndpointPort = 443;

// The Service, its EndpointSlice and Endpoints, and last the APIService, less its caBundle.
std::vector<json::Object> manifests();

// Whether an APIService leads to Postern.
bool isOwnApiService(const json::Value& apiService);

// Applies the manifests for ever, with the PEM of the server CAs, and anew at each notification. It
// leaves alone an APIService that leads elsewhere.
Task<> keepRegistered(kube::Api& api, std::function<std::string()> caBundle, Signal& changed);

}  // namespace postern::metrics_api
