#include "watches.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "base/encoding.h"
#include "reflector.h"

namespace postern::swarm {
namespace {

constexpr std::string_view kNotHeadless = "spec.clusterIP!=None";
constexpr std::string_view kProxied =
    "!service.kubernetes.io/headless,!service.kubernetes.io/service-proxy-name";

constexpr auto kWatches = std::to_array<Watched>({
    {Program::Agent, "agent/nodes", "/api/v1/nodes", "metadata.name="},
    {Program::Agent, "agent/pods", "/api/v1/pods", "spec.nodeName="},
    {Program::Kubelet, "kubelet/services", kServicesPath, kNotHeadless},
    {Program::Kubelet, "kubelet/nodes", "/api/v1/nodes", "metadata.name="},
    {Program::Kubelet, "kubelet/pods", "/api/v1/pods", "spec.nodeName="},
    {Program::Kubelet, "kubelet/csidrivers", "/apis/storage.k8s.io/v1/csidrivers"},
    {Program::Kubelet, "kubelet/runtimeclasses", "/apis/node.k8s.io/v1/runtimeclasses"},
    {Program::KubeProxy, "kube-proxy/services", kServicesPath, kNotHeadless, kProxied},
    {Program::KubeProxy, "kube-proxy/endpointslices", "/apis/discovery.k8s.io/v1/endpointslices",
     "", kProxied},
    {Program::KubeProxy, "kube-proxy/servicecidrs", "/apis/networking.k8s.io/v1/servicecidrs", "",
     kProxied},
    {Program::KubeProxy, "kube-proxy/nodes", "/api/v1/nodes", "metadata.name="},
});

std::string selectorsOf(const Watched& watched, std::string_view node) {
  std::string query;
  if (!watched.fields.empty()) {
    query += fmt::format("fieldSelector={}{}&", percentEncode(watched.fields),
                         watched.fields.ends_with('=') ? node : "");
  }
  if (!watched.labels.empty())
    query += fmt::format("labelSelector={}&", percentEncode(watched.labels));
  return query;
}

}  // namespace

Result<std::vector<Watched>> watchesNamed(const std::vector<std::string_view>& names) {
  std::vector<Watched> chosen;
  for (const std::string_view name : names) {
    const auto isNamed = [name](const Watched& one) {
      return one.name == name || one.name.substr(0, one.name.find('/')) == name;
    };
    if (std::ranges::none_of(kWatches, isNamed))
      return fail(Fault::Invalid, "no watch is called {}", name);
    std::ranges::copy_if(kWatches, std::back_inserter(chosen), isNamed);
  }
  return chosen;
}

Task<> holdWatch(const Watched& watched, std::string_view node, const kube::Api::Sender& send,
                 Tally& tally) {
  using enum kube::cache::Encoding;
  Reflector reflector(send, watched.path, selectorsOf(watched, node),
                      watched.program == Program::Agent ? Json : Protobuf, tally);
  co_await reflector.run();
}

}  // namespace postern::swarm
