#include "gateway/cluster_objects.h"

#include "base/log.h"

namespace postern::gateway {
namespace {

using json::Array;
using json::Object;

Array one(const json::Value& item) { return Array(1, item); }

Task<Result<>> bindKubeletClient(kube::Api& api) {
  constexpr std::string_view kGroup = "rbac.authorization.k8s.io";
  return api.apply(
      fmt::format("/apis/{}/v1/clusterrolebindings/{}", kGroup, kKubeletClientUser),
      {{"apiVersion", fmt::format("{}/v1", kGroup)},
       {"kind", "ClusterRoleBinding"},
       {"metadata", Object{{"name", kKubeletClientUser}}},
       {"roleRef",
        Object{
            {"apiGroup", kGroup}, {"kind", "ClusterRole"}, {"name", "system:kubelet-api-admin"}}},
       {"subjects",
        one(Object{{"apiGroup", kGroup}, {"kind", "User"}, {"name", kKubeletClientUser}})}});
}

Task<Result<>> pointServiceAt(kube::Api& api, std::vector<HostPort> addresses) {
  if (addresses.empty()) co_return {};
  auto [slice, endpoints] = endpointsOf({"default", "kubernetes"}, addresses);
  CO_TRY(co_await api.apply(
      "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", std::move(slice)));
  co_return co_await api.apply("/api/v1/namespaces/default/endpoints/kubernetes",
                               std::move(endpoints));
}

}  // namespace

ServiceEndpoints endpointsOf(const kube::ObjectName& service,
                             const std::vector<HostPort>& addresses) {
  // A slice has one port and one family.
  const HostPort& address = addresses.front();
  Array inSlice;
  Array inSubset;
  for (const HostPort& each : addresses) {
    if (each.port != address.port || each.host.contains(':') != address.host.contains(':'))
      continue;
    inSlice.push_back(Object{{"addresses", one(json::Value(each.host))},
                             {"conditions", Object{{"ready", true}}}});
    inSubset.push_back(Object{{"ip", each.host}});
  }
  const auto labelled = [&](std::string_view key, std::string_view value) {
    return Object{{"name", service.name},
                  {"namespace", service.inNamespace},
                  {"labels", Object{{key, value}}}};
  };
  const Array ports = one(Object{{"name", "https"}, {"port", address.port}, {"protocol", "TCP"}});

  Object slice{{"apiVersion", "discovery.k8s.io/v1"},
               {"kind", "EndpointSlice"},
               {"metadata", labelled("kubernetes.io/service-name", service.name)},
               {"addressType", address.host.contains(':') ? "IPv6" : "IPv4"},
               {"endpoints", inSlice},
               {"ports", ports}};
  Object endpoints{{"apiVersion", "v1"},
                   {"kind", "Endpoints"},
                   {"metadata", labelled("endpointslice.kubernetes.io/skip-mirror", "true")},
                   {"subsets", one(Object{{"addresses", inSubset}, {"ports", ports}})}};
  return {std::move(slice), std::move(endpoints)};
}

Task<> keep(std::string_view what, std::function<Task<Result<>>()> apply, Signal& changed) {
  for (Backoff backoff(500ms, 5min);;) {
    const auto outcome = co_await Unless(changed, apply());
    if (!outcome) continue;
    const Result<>& applied = *outcome;
    if (applied) {
      backoff.reset();
    } else {
      log::warning("writing {}: {}", what, applied.error().message);
    }
    co_await untilNotified(changed, applied ? Duration(1min) : backoff.next());
  }
}

Task<> keepKubeletClientRole(kube::Api& api) {
  Signal never;
  co_await keep("the role binding for node proxy", [&] { return bindKubeletClient(api); }, never);
}

Task<> keepServiceEndpoints(kube::Api& api, const std::vector<HostPort>& addresses,
                            Signal& changed) {
  return keep(
      "the kubernetes Service's endpoints", [&] { return pointServiceAt(api, addresses); },
      changed);
}

}  // namespace postern::gateway
