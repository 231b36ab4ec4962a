#include "agent/api_cache.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "net/http/client.h"

namespace postern::agent {
namespace {

using api_cache::Credentials;

// A certificate is renewed for the same key, and the kubelet may take minutes to read the new one.
std::optional<Credentials> recognizeByKey(const Membership& membership,
                                          const pki::Certificate& shown) {
  const NodeCredentials& held = *membership.held();
  if (shown.belongsTo(held.kubelet.key)) return Credentials();
  if (!held.kubeProxy || !shown.belongsTo(held.kubeProxy->key)) return std::nullopt;
  return Credentials{Credentials::Kind::KubeProxy, pki::toPem(held.kubeProxy->chain)};
}

Task<Result<http::Response>> sendOnOwnConnection(SharedState& shared, Credentials credentials,
                                                 http::Request request) {
  const NodeCredentials& held = *shared.membership->held();
  std::optional<pki::Credential> certificate;
  if (credentials.kind == Credentials::Kind::Kubelet) {
    certificate = held.kubelet;
  } else if (credentials.kind == Credentials::Kind::KubeProxy) {
    certificate = held.kubeProxy;
  } else if (!credentials.text.empty()) {
    request.headers.add("authorization", credentials.text);
  }
  CO_TRY_ASSIGN(tls::Context tls,
                tls::Context::forClient(pki::Trust(held.serverAuthorities), certificate));
  http::Client client(shared.network, shared.servers.current().reachedWith(std::move(tls)));
  request.authority.clear();
  co_return co_await client.send(std::move(request), http::Client::Connection::Own);
}

// The node's address in the pod network outlasts any change on its LAN.
Task<> leadPodsToApiCache(SharedState& shared) {
  for (;; co_await untilNotified(shared.podNetwork.changed(), 10s)) {
    const std::vector<Cidr> ranges = shared.podNetwork.ownRanges();
    std::vector<Ip> addresses =
        shared.membership->held()->serving.chain.front().subject().addresses;
    std::erase_if(addresses, std::mem_fn(&Ip::isMachineLocal));
    if (!ranges.empty()) addresses = {ranges.front().network()};
    shared.localApi->servePodsAt(
        addresses.empty() ? std::nullopt : std::optional(addresses.front()), ranges);
  }
}

}  // namespace

Result<> openApiCache(SharedState& shared) {
  const Config& config = shared.config;
  if (shared.localApi || shared.membership->held() == nullptr) return {};
  const std::string folder = NodeFiles(config.dataDir).folder();
  if (config.apiCache != api_cache::Mode::Disk) api_cache::LocalApi::removeSaved(folder);
  if (config.apiCache == api_cache::Mode::Off) return {};
  auto opened =
      api_cache::LocalApi::open({folder, config.apiCacheKeyFile, config.apiCachePort,
                                 std::bind_front(recognizeByKey, std::cref(*shared.membership)),
                                 std::bind_front(sendOnOwnConnection, std::ref(shared))},
                                shared.apiLink);
  if (!opened) return opened.error().within("--api-cache");
  shared.localApi = *std::move(opened);
  shared.leadingPods.spawn(leadPodsToApiCache(shared));
  return {};
}

}  // namespace postern::agent
