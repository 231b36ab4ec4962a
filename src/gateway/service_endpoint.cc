#include "gateway/service_endpoint.h"

#include "base/log.h"

namespace postern::gateway {
namespace {

using json::Array;
using json::Object;

Task<Result<>> apply(kube::Api& api, std::string_view collection, Object object) {
  CO_TRY(co_await api.call("PATCH",
                           fmt::format("{}/kubernetes?fieldManager=postern&force=true", collection),
                           std::move(object), "application/apply-patch+yaml"));
  co_return {};
}

Task<Result<>> publishOnce(kube::Api& api, const HostPort& address) {
  const auto one = [](json::Value item) { return Array(1, item); };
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
  CO_TRY(co_await apply(api, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
                        std::move(slice)));
  co_return co_await apply(api, "/api/v1/namespaces/default/endpoints", std::move(endpoints));
}

}  // namespace

Task<> publishServiceEndpoint(kube::Api& api, HostPort address) {
  Backoff backoff(500ms, 30s);
  for (;;) {
    const auto published = co_await publishOnce(api, address);
    if (published) {
      backoff.reset();
    } else {
      log::warning("pointing the kubernetes Service here: {}", published.error().message);
    }
    co_await sleepFor(published ? Duration(30s) : backoff.next());
  }
}

}  // namespace postern::gateway
