// A node that is in the cluster already, and whose kubelet keeps its own credentials.
#include "agent/membership.h"
#include "auth/credentials/identity.h"
#include "base/log.h"
#include "kube/kubeconfig.h"
#include "nodes/join/client/join_client.h"

namespace postern::agent {
namespace {

struct KubeletIdentity {
  http::Endpoint endpoint;
  std::string node;
  pki::Credential credential;
};

Result<KubeletIdentity> readIdentity(const Config& config) {
  TRY_ASSIGN(kube::Kubeconfig kubeconfig,
             kube::Kubeconfig::load(config.kubeconfig, config.context, kube::Plugins::Unattended));
  const std::string user =
      kubeconfig.credential ? kubeconfig.credential->chain.front().subject().commonName : "";
  if (!user.starts_with(auth::kNodeUserPrefix)) {
    return fail(Fault::Invalid, "{} is not a kubelet's: it has no certificate for system:node:NAME",
                config.kubeconfig);
  }
  const std::string node = user.substr(auth::kNodeUserPrefix.size());
  if (!config.nodeName.empty() && config.nodeName != node) {
    return fail(Fault::Invalid, "{} belongs to node {}, not to --node-name", config.kubeconfig,
                node);
  }
  kubeconfig.server = config.servers.front().url;
  TRY_ASSIGN(http::Endpoint endpoint, kubeconfig.endpoint());
  return KubeletIdentity{std::move(endpoint), node, kubeconfig.credential.value()};
}

class KubeletMembership final : public Membership {
 public:
  KubeletMembership(Network& network, const Config& config, Servers& servers,
                    KubeletIdentity identity)
      : network_(network),
        config_(config),
        servers_(servers),
        identity_(std::move(identity)),
        recorded_(config.addresses) {}

  // Read anew each time, since the kubelet renews its certificate.
  Task<Result<>> establish(std::optional<Error> refusal) override {
    if (auto fresh = co_await disk_.run([this] { return readIdentity(config_); })) {
      identity_ = *std::move(fresh);
    } else {
      log::warning("cannot reload the kubeconfig; the last good one stays in use: {}",
                   fresh.error().message);
    }
    if (isRegistered_ && !refusal) co_return {};
    const auto registered = co_await update(recorded_);
    isRegistered_ = registered.has_value();
    // An address that was granted once may have become a server's or a Service's.
    if (!registered && registered.error().fault == Fault::Forbidden) recorded_ = config_.addresses;
    co_return registered;
  }

  Task<Result<>> update(std::vector<Ip> addresses) override {
    join::JoinClient joinClient(network_, endpointAt(servers_.current()), config_.program,
                                std::nullopt);
    if (!config_.speaksRemotedialer) CO_TRY(co_await joinClient.registerKubelet(addresses));
    recorded_ = std::move(addresses);
    co_return {};
  }

  [[nodiscard]] bool wantsUpdate(const std::vector<Ip>& addresses) const override {
    return addresses != recorded_;
  }
  [[nodiscard]] http::Endpoint endpointAt(const Server& server) const override {
    http::Endpoint endpoint = server.reachedWith(identity_.endpoint.tls);
    if (!endpoint.proxy) endpoint.proxy = identity_.endpoint.proxy;
    return endpoint;
  }
  [[nodiscard]] const pki::Credential& credential() const override { return identity_.credential; }
  [[nodiscard]] const std::string& nodeName() const override { return identity_.node; }
  [[nodiscard]] bool isMember() const override { return true; }

 private:
  Network& network_;
  const Config& config_;
  Servers& servers_;
  KubeletIdentity identity_;
  bool isRegistered_ = false;
  std::vector<Ip> recorded_;
  HelperPool disk_{"reads", 1, 8};
};

}  // namespace

Result<std::unique_ptr<Membership>> membershipByKubelet(Network& network, const Config& config,
                                                        Servers& servers) {
  TRY_ASSIGN(KubeletIdentity identity, readIdentity(config));
  TRY(servers.start({}));
  return std::make_unique<KubeletMembership>(network, config, servers, std::move(identity));
}

}  // namespace postern::agent
