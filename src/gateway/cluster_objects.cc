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

Task<Result<>> pointServiceAt(kube::Api& api, const HostPort& address) {
  const auto labelled = [](std::string_view key, std::string_view value) {
    return Object{{"name", "kubernetes"}, {"labels", Object{{key, value}}}};
  };
  const Array ports = one(Object{{"name", "https"}, {"port", address.port}, {"protocol", "TCP"}});

  Object slice{{"apiVersion", "discovery.k8s.io/v1"},
               {"kind", "EndpointSlice"},
               {"metadata", labelled("kubernetes.io/service-name", "kubernetes")},
               {"addressType", address.host.contains(':') ? "IPv6" : "IPv4"},
               {"endpoints", one(Object{{"addresses", one(json::Value(address.host))},
                                        {"conditions", Object{{"ready", true}}}})},
               {"ports", ports}};
  Object endpoints{
      {"apiVersion", "v1"},
      {"kind", "Endpoints"},
      {"metadata", labelled("endpointslice.kubernetes.io/skip-mirror", "true")},
      {"subsets", one(Object{{"addresses", one(Object{{"ip", address.host}})}, {"ports", ports}})}};
  CO_TRY(co_await api.apply(
      "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", std::move(slice)));
  co_return co_await api.apply("/api/v1/namespaces/default/endpoints/kubernetes",
                               std::move(endpoints));
}

Task<> keep(std::string_view what, std::function<Task<Result<>>()> apply) {
  for (Backoff backoff(500ms, 5min);;) {
    const auto applied = co_await apply();
    if (applied) {
      backoff.reset();
    } else {
      log::warning("writing {}: {}", what, applied.error().message);
    }
    co_await sleepFor(applied ? Duration(1min) : backoff.next());
  }
}

}  // namespace

Task<> keepClusterObjects(kube::Api& api, std::optional<HostPort> advertised) {
  TaskSet keeping;
  keeping.spawn(keep("the role binding for node proxy", [&] { return bindKubeletClient(api); }));
  if (advertised) {
    keeping.spawn(keep("the kubernetes Service's endpoint",
                       [&] { return pointServiceAt(api, *advertised); }));
  }
  co_await keeping.untilEmpty();
}

}  // namespace postern::gateway
