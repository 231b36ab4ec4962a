#include "nodes/approval/host/restriction.h"

#include <array>

#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "kube/api.h"
#include "net/http/proxy.h"

namespace postern::host {
namespace {

constexpr std::string_view kProtectedLabel = "node-restriction.kubernetes.io/postern-check";
// NodeRestriction's words, which the labels follow. Any other refusal shows nothing about it.
constexpr std::string_view kRestrictionsRefusal = "is not allowed to modify labels";

Task<Result<std::string>> tryProtectedLabel(http::Endpoint server, std::string token,
                                            std::string node) {
  Network network;
  kube::Api api(network, std::move(server), std::move(token));
  const std::string path = "/api/v1/nodes/" + node;
  if (const auto read = co_await api.get(path); !read) {
    co_return read.error().within("reading the Node as its kubelet");
  }
  // A value that the Node has already would be no change, and so allowed.
  json::Object labels{{kProtectedLabel, randomSecret()}};
  json::Object patch{{"metadata", json::Object{{"labels", std::move(labels)}}}};
  const auto patched = co_await api.call("PATCH", path + "?dryRun=All", std::move(patch),
                                         "application/merge-patch+json");
  if (patched) {
    co_return fail(Fault::Invalid,
                   "the kubelet may set the protected label {}; add NodeRestriction to the API "
                   "server's --enable-admission-plugins",
                   kProtectedLabel);
  }
  const Error& refusal = patched.error();
  if (refusal.fault == Fault::Forbidden && refusal.message.contains(kRestrictionsRefusal) &&
      refusal.message.contains(kProtectedLabel)) {
    co_return "NodeRestriction refuses the kubelet a protected label";
  }
  co_return refusal.within("the protected label failed, but not through NodeRestriction");
}

}  // namespace

Result<kube::Kubeconfig> findKubeletKubeconfig() {
  static constexpr std::array kPlaces{"/var/lib/postern/agent/kubelet.kubeconfig",
                                      "/etc/kubernetes/kubelet.conf",
                                      "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
                                      "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
                                      "/var/lib/k8e/agent/kubelet.kubeconfig",
                                      "/var/lib/kubelet/kubeconfig"};
  for (const char* place : kPlaces) {
    if (pathExists(place)) return kube::Kubeconfig::load(place);
  }
  return fail(Fault::NotFound,
              "the kubelet's kubeconfig is in none of the usual places; give its path");
}

Result<std::string> checkRestriction(kube::Kubeconfig kubelet, const std::string& node) {
  if (!isDnsName(node)) {
    return fail(Fault::Invalid, "\"{}\" is not a node name", printable(node, 80));
  }
  if (kubelet.credential) {
    const std::string user = kubelet.credential->chain.front().subject().commonName;
    if (user != "system:node:" + node) {
      return fail(Fault::Invalid, "the kubeconfig is that of {}, and not of node {}'s kubelet",
                  printable(user, 300), node);
    }
  }
  const HostPort& address = kubelet.server.authority;
  const bool isLocal = address.host == "localhost" || address.ip().value_or(Ip()).isLoopback();
  if (!isLocal && !kubelet.proxy) {
    TRY_ASSIGN(kubelet.proxy, http::proxyFromEnvironment(address));
  }
  TRY_ASSIGN(http::Endpoint server, kubelet.endpoint());
  return Loop().run(tryProtectedLabel(std::move(server), kubelet.token, node));
}

}  // namespace postern::host
