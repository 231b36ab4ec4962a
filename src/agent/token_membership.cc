// A node that joins with a token, and whose credentials Postern issues.
#include <algorithm>

#include "agent/membership.h"
#include "agent/node_files.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "nodes/join/client/join_client.h"
#include "nodes/join/protocol.h"
#include "tunnel/native/protocol.h"

namespace postern::agent {
namespace {

std::string nearestExisting(const std::string& path) {
  return pathExists(path) ? path : nearestExisting(parentOf(path));
}

std::string digestOf(const NodeCredentials& credentials) {
  return tunnel::native::digestOf(credentials.serverAuthorities, credentials.clientAuthorities);
}

// The first CA of each bundle is the one that signs.
bool isFromFormerSigner(const NodeCredentials& held) {
  return !held.serving.chain.front().isSignedBy(held.serverAuthorities.front()) ||
         !held.kubelet.chain.front().isSignedBy(held.clientAuthorities.front());
}

class TokenMembership final : public Membership {
 public:
  TokenMembership(Network& network, const Config& config, Servers& servers)
      : network_(network), config_(config), servers_(servers), files_(config.dataDir) {}

  Result<> load() {
    TRY_ASSIGN(const Remembered remembered, files_.loadServers());
    TRY_ASSIGN(held_, files_.load());
    TRY_ASSIGN(password_, files_.loadPassword());
    TRY(checkWritable(files_.folder()));
    existingFolder_ = nearestExisting(files_.folder());
    if (existingFolder_ == files_.folder()) {
      TRY_ASSIGN(lock_, lockFolder(files_.folder()));
    }
    if (!held_) {
      TRY_ASSIGN(firstKey_, files_.loadFirstKey());
      name_ = config_.nameToJoinUnder();
      if (config_.token) return servers_.start(remembered);
      return fail(Fault::Invalid, "this node has not joined yet: give --token or --token-file");
    }
    name_ = held_->serving.chain.front().subject().commonName;
    if (!config_.nodeName.empty() && config_.nodeName != name_) {
      return fail(Fault::Invalid,
                  "{} belongs to node {}; give that --node-name, or another --data-dir",
                  files_.folder(), name_);
    }
    // Its certificates still work, so stopping would only cut the node off sooner.
    if (password_.empty()) log::error("{}", files_.passwordIsLost(*held_).message);
    TRY(adoptCredentials(*held_));
    savedPodNetwork_ = files_.loadPodNetwork();
    TRY(servers_.start(remembered));
    return files_.saveServers(servers_.toRemember(), servers_.wayForKubelet());
  }

  Task<Result<>> establish(std::optional<Error> refusal) override {
    isDismissed_ = false;
    if (held_ && !refusal) co_return {};
    if (held_ && refusal) {
      const bool isOutdated = isDue(held_->kubelet) || refusal->cause == Cause::UnknownSigner;
      if (isOutdated && !isWaiting_ && !config_.speaksRemotedialer) {
        // The server that refused may be unable to renew, and another able.
        for (size_t left = servers_.all().size(); left > 0; --left, servers_.moveOn()) {
          const Result<> recovered = co_await recover();
          isDismissed_ = !recovered && recovered.error().cause == Cause::NodeDismissed;
          if (recovered) co_return {};
          log::warning("renewing with the node's password: {}", recovered.error().message);
          if (recovered.error().fault == Fault::Forbidden) break;
        }
      }
      if (!config_.token) co_return {};
      join::JoinClient probe(network_, endpoint(), config_.program, std::nullopt);
      const auto taken = co_await probe.fetchClientAuthorities();
      if (taken || taken.error().fault != Fault::Unauthenticated) co_return {};
      if (!isWaiting_) log::warning("joining again with the token: {}", taken.error().message);
    }
    Result<> joined = co_await joinWithToken();
    isDismissed_ = !joined && (isDismissed_ || joined.error().cause == Cause::NodeDismissed);
    co_return joined;
  }

  Task<Result<>> update(std::vector<Ip> addresses) override {
    // An old k8e takes no certificate here, and k3s none whose Node does not exist yet.
    join::JoinClient joinClient(network_, endpoint(), config_.program,
                                config_.speaksRemotedialer ? config_.token : std::nullopt);
    if (!config_.speaksRemotedialer) joinClient.renewAt(join::kRenewalPrefix);
    if (!expectedAuthorities_.empty()) {
      const Result<> fetched = co_await fetchAuthorities(joinClient);
      // That protocol does not say when they change, and its server may not have the routes.
      if (config_.speaksRemotedialer) expectedAuthorities_.clear();
      if (!fetched && !config_.speaksRemotedialer)
        co_return fetched.error().within("fetching the CAs");
    }
    if (!wantsUpdate(addresses)) co_return {};
    // Those of one join may fall due a second apart, which would look like a wrong clock.
    const bool all =
        isDue(held_.value().serving) || isDue(held_.value().kubelet) || isFromFormerSigner_;
    co_return co_await renew(joinClient, std::move(addresses), all ? Renew::All : Renew::Serving);
  }

  [[nodiscard]] bool wantsUpdate(const std::vector<Ip>& addresses) const override {
    std::vector<Ip> certified = held_.value().serving.chain.front().subject().addresses;
    std::erase_if(certified, std::mem_fn(&Ip::isLoopback));  // k3s adds it.
    return !std::ranges::is_permutation(certified, addresses) || isDue(held_.value().serving) ||
           isDue(held_.value().kubelet) || isFromFormerSigner_ || !expectedAuthorities_.empty();
  }

  void expectAuthorities(std::string digest) override {
    expectedAuthorities_ = digest == digestOf(held_.value()) ? "" : std::move(digest);
  }

  Task<Result<>> saveServers() override {
    return write([this, servers = servers_.toRemember(), way = servers_.wayForKubelet()] {
      return files_.saveServers(servers, way);
    });
  }

  Task<Result<>> savePodNetwork(std::string text) override {
    return write([this, text = std::move(text)] { return files_.savePodNetwork(text); });
  }
  [[nodiscard]] std::string savedPodNetwork() const override { return savedPodNetwork_; }

  // On the thread that writes, so that a write under way ends first.
  Task<> releaseFiles() override {
    std::ignore = co_await write([this]() -> Result<> {
      isReleased_ = true;
      lock_ = Descriptor();
      return {};
    });
  }

  [[nodiscard]] http::Endpoint endpointAt(const Server& server) const override {
    return server.reachedWith(tls_.value());
  }
  [[nodiscard]] const pki::Credential& credential() const override { return held_.value().kubelet; }
  [[nodiscard]] const NodeCredentials* held() const override { return held_ ? &*held_ : nullptr; }
  [[nodiscard]] const std::string& nodeName() const override { return name_; }
  [[nodiscard]] bool isDismissed() const override { return isDismissed_; }
  [[nodiscard]] bool isMember() const override { return held_.has_value(); }

 private:
  enum class Renew : uint8_t { Serving, All };

  [[nodiscard]] http::Endpoint endpoint() const { return endpointAt(servers_.current()); }

  Task<Result<>> fetchAuthorities(join::JoinClient& joinClient) {
    NodeCredentials fetched = held_.value();
    CO_TRY_ASSIGN(fetched.serverAuthorities, co_await joinClient.fetchServerAuthorities());
    CO_TRY_ASSIGN(fetched.clientAuthorities, co_await joinClient.fetchClientAuthorities());
    if (digestOf(fetched) != expectedAuthorities_ && !config_.speaksRemotedialer) {
      co_return fail(Fault::Conflict, "the servers do not agree on them yet");
    }
    if (digestOf(fetched) != digestOf(held_.value())) {
      CO_TRY(co_await keep(std::move(fetched)));
      log::info("took the cluster's new CAs");
    }
    expectedAuthorities_.clear();
    co_return {};
  }

  // For a node whose certificate has ended, has not begun, or is from a CA that was dropped. Its
  // addresses and the new CAs follow with the tunnel.
  Task<Result<>> recover() {
    CO_TRY_ASSIGN(auto nameless,
                  tls::Context::forClient(pki::Trust(held_.value().serverAuthorities)));
    join::JoinClient joinClient(network_, servers_.current().reachedWith(std::move(nameless)),
                                config_.program, std::nullopt);
    joinClient.renewAt(join::kRecoveryPrefix);
    const Result<> renewed = co_await renew(joinClient, config_.addresses, Renew::All);
    if (renewed || renewed.error().fault != Fault::Forbidden || config_.addresses.empty()) {
      co_return renewed;
    }
    co_return co_await renew(joinClient, {}, Renew::All);
  }

  Task<Result<>> renew(join::JoinClient& joinClient, std::vector<Ip> addresses, Renew which) {
    if (password_.empty()) {
      // It may have been restored since the start.
      CO_TRY_ASSIGN(password_, co_await disk_.run([this] { return files_.loadPassword(); }));
      if (password_.empty()) co_return fail(files_.passwordIsLost(held_.value()));
    }
    const join::JoinClient::Claim claim{name_, password_, std::move(addresses)};
    NodeCredentials renewed = held_.value();
    CO_TRY_ASSIGN(renewed.serving, co_await joinClient.requestCertificate(
                                       join::kKubeletServing, claim, renewed.serving.key));
    if (which == Renew::All) {
      if (renewed.kubeProxy) {
        CO_TRY_ASSIGN(renewed.kubeProxy,
                      co_await joinClient.requestCertificate(join::kKubeProxyClient, claim,
                                                             renewed.kubeProxy->key));
      }
      CO_TRY_ASSIGN(renewed.kubelet, co_await joinClient.requestCertificate(
                                         join::kKubeletClient, claim, renewed.kubelet.key));
    }
    CO_TRY(co_await keep(std::move(renewed)));
    certified_ = wallNow();
    log::info("certified again, for the addresses [{}]", joinWith(textsOf(claim.addresses), ", "));
    co_return {};
  }

  Task<Result<>> joinWithToken() {
    const Server server = servers_.current();
    CO_TRY_ASSIGN(const pki::Chain serverAuthorities,
                  co_await join::fetchPinnedAuthorities(network_, server.url, server.proxy,
                                                        config_.token.value().pin));
    CO_TRY_ASSIGN(tls::Context verified, tls::Context::forClient(pki::Trust(serverAuthorities)));
    join::JoinClient joinClient(network_, server.reachedWith(std::move(verified)), config_.program,
                                config_.token);
    const auto clientAuthorities = co_await joinClient.fetchClientAuthorities();
    if (!clientAuthorities) co_return fail(explained(clientAuthorities.error()));

    CO_TRY_ASSIGN(auto serving, co_await claimName(joinClient));
    const join::JoinClient::Claim claim{name_, password_};
    const auto kubeProxy = co_await joinClient.requestCertificate(
        join::kKubeProxyClient, claim, keyFor(&NodeCredentials::kubeProxy));
    // k8e passes the path on to its API server, which refuses it.
    if (!config_.speaksRemotedialer || config_.program != "k8e") CO_TRY(kubeProxy);
    CO_TRY_ASSIGN(auto kubelet,
                  co_await joinClient.requestCertificate(join::kKubeletClient, claim,
                                                         keyFor(&NodeCredentials::kubelet)));
    NodeCredentials credentials{serverAuthorities, *clientAuthorities, std::move(serving),
                                kubeProxy ? std::optional(*kubeProxy) : std::nullopt,
                                std::move(kubelet)};
    CO_TRY(co_await labelAndTaint(credentials));
    // Before the kubeconfigs exist, since a kubelet reads its server's address only once.
    if (!config_.speaksRemotedialer) {
      CO_TRY_ASSIGN(auto addresses, co_await joinClient.fetchServers());
      servers_.learn(std::move(addresses));
    }
    CO_TRY(co_await keep(std::move(credentials)));
    certified_ = wallNow();
    log::info("joined as node {}; its credentials are in {}", name_, files_.folder());
    co_return {};
  }

  // The password is on disk before the server hears it, or a crash would lose the name.
  Task<Result<pki::Credential>> claimName(join::JoinClient& joinClient) {
    const bool fresh = password_.empty();
    if (fresh) {
      const std::string password = randomSecret();
      auto save = [this, password] { return savePassword(password); };
      CO_TRY(co_await write(std::move(save)));
      password_ = password;
    }
    const join::JoinClient::Claim claim{name_, password_, config_.addresses};
    if (!held_ && !firstKey_) firstKey_ = pki::Key::generate();
    const pki::Key key = held_ ? held_->serving.key : firstKey_.value();
    auto serving = co_await joinClient.requestCertificate(join::kKubeletServing, claim, key);
    isWaiting_ = !serving && join::isWaiting(serving.error());
    if (isWaiting_) {
      // An administrator approves this key, so it must outlast a restart.
      auto save = [this, key] { return files_.saveFirstKey(key); };
      if (!held_) CO_TRY(co_await write(std::move(save)));
      co_return serving.error().within("this machine's key is {}", key.fingerprint());
    }
    const bool refused = !serving && (serving.error().fault == Fault::Forbidden ||
                                      serving.error().fault == Fault::Invalid);
    if (fresh && refused) {
      password_.clear();
      CO_TRY(co_await disk_.run([this]() -> Result<> {
        files_.discardPassword(existingFolder_);
        return {};
      }));
    }
    co_return serving;
  }

  Result<> savePassword(const std::string& password) {
    TRY(makeFolders(files_.folder()));
    if (!lock_) {
      TRY_ASSIGN(lock_, lockFolder(files_.folder()));
    }
    return files_.savePassword(password);
  }

  // Keys are kept when the node joins again, so that each pair on disk matches at every moment.
  [[nodiscard]] pki::Key keyFor(auto NodeCredentials::* which) const {
    std::optional<pki::Credential> held;
    if (held_) held = (*held_).*which;
    return held ? held->key : pki::Key::generate();
  }

  static Result<tls::Context> contextFor(const NodeCredentials& credentials) {
    return tls::Context::forClient(pki::Trust(credentials.serverAuthorities), credentials.kubelet);
  }

  // Before the kubelet has its files, so that it finds its Node tainted.
  Task<Result<>> labelAndTaint(const NodeCredentials& credentials) {
    if (config_.labelsAndTaints.empty()) co_return {};
    CO_TRY_ASSIGN(tls::Context context, contextFor(credentials));
    join::JoinClient joinClient(network_, servers_.current().reachedWith(std::move(context)),
                                config_.program, std::nullopt);
    co_return co_await joinClient.labelAndTaint(config_.labelsAndTaints);
  }

  // k3s dates a certificate from its CA's beginning, so that even a new one can look old.
  [[nodiscard]] bool isDue(const pki::Credential& credential) const {
    const pki::Certificate& leaf = credential.chain.front();
    const bool isFresh = config_.speaksRemotedialer &&
                         std::max(certified_, leaf.notBefore()) <= wallNow() &&
                         leaf.notAfter() - wallNow() > (leaf.notAfter() - certified_) / 3;
    return leaf.wantsRenewal() && !isFresh;
  }

  static Error explained(Error error) {
    if (error.cause == Cause::UnknownSigner) {
      error.message +=
          "; the CA is right, so something before the server, such as a load balancer, ends TLS";
    }
    if (error.fault == Fault::Forbidden) error.message += "; has the server another --program?";
    return error;
  }

  Task<Result<>> write(std::function<Result<>()> change) {
    return disk_.run([this, change = std::move(change)]() -> Result<> {
      if (isReleased_) return fail(Fault::Conflict, "the agent is stopping");
      return change();
    });
  }

  Task<Result<>> keep(NodeCredentials credentials) {
    auto save = [this, credentials] { return files_.save(credentials); };
    CO_TRY(co_await write(std::move(save)));
    CO_TRY(co_await saveServers());
    co_return adoptCredentials(credentials);
  }

  Result<> adoptCredentials(const NodeCredentials& credentials) {
    TRY_ASSIGN(tls_, contextFor(credentials));
    held_ = credentials;
    isFromFormerSigner_ = isFromFormerSigner(credentials);
    return {};
  }

  Network& network_;
  const Config& config_;
  Servers& servers_;
  NodeFiles files_;
  std::string existingFolder_;
  Descriptor lock_;
  bool isReleased_ = false;  // Of the thread that writes.
  std::string name_;
  std::string password_;
  std::string savedPodNetwork_;
  std::optional<pki::Key> firstKey_;  // Until it holds credentials.
  std::optional<NodeCredentials> held_;
  bool isWaiting_ = false;  // For an administrator.
  bool isDismissed_ = false;
  bool isFromFormerSigner_ = false;
  std::string expectedAuthorities_;  // Empty if they are those that it holds.
  WallTime certified_;               // By this process.
  std::optional<tls::Context> tls_;
  HelperPool disk_{"writes", 1, 8};
};

}  // namespace

Result<std::unique_ptr<Membership>> membershipByToken(Network& network, const Config& config,
                                                      Servers& servers) {
  auto membership = std::make_unique<TokenMembership>(network, config, servers);
  TRY(membership->load());
  return membership;
}

}  // namespace postern::agent
