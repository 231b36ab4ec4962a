#include "server/credentials.h"

#include "gateway/cluster_objects.h"
#include "kube/kubeconfig.h"
#include "server/layout.h"
#include "tunnel/native/protocol.h"

namespace postern::server {
namespace {

Result<tls::Context> serverContext(const pki::Credential& credential) {
  return tls::Context::forServer(credential,
                                 {std::string(tunnel::native::kProtocol), "h2", "http/1.1"});
}

Result<Loaded<tls::Context>> loadServing(const Config& config, const pki::Authority& ca,
                                         const pki::Subject& subject) {
  const auto own = ca.issueWithNewKey(subject, pki::Usage::Server, config.certificateLifetime);
  TRY_ASSIGN(const tls::Context context, serverContext(own));
  const pki::Certificate& leaf = own.chain.front();
  Loaded loaded{context,
                {},
                {{"serving", leaf.notAfter()}},
                [=] { return ca.shouldRenew(leaf); },
                "the serving certificate"};
  if (config.certificateFile.empty()) return loaded;
  TRY_ASSIGN(pki::Chain chain, pki::loadChain(config.certificateFile));
  TRY_ASSIGN(pki::Key key, pki::Key::load(config.keyFile));
  const auto pair = pki::Credential::of(std::move(chain), std::move(key));
  const auto named = pair ? serverContext(*pair) : fail(pair.error());
  if (!named) return named.error().within("{} and {}", config.certificateFile, config.keyFile);
  if (pair->chain.front().subject().dnsNames.empty()) {
    return fail(Fault::Invalid, "{} holds no DNS name, so no client could ask for it",
                config.certificateFile);
  }
  loaded.value.deferTo(*named);
  loaded.files = {config.certificateFile, config.keyFile};
  loaded.expiries["tls-cert-file"] = pair->chain.front().notAfter();
  return loaded;
}

Result<Loaded<pki::Chain>> loadBundle(const std::string& path) {
  TRY_ASSIGN(pki::Chain chain, pki::loadChain(path));
  return Loaded{std::move(chain), {path}};
}

Result<Loaded<gateway::UpstreamAccess>> loadUpstreamAccess(const Config& config,
                                                           const pki::Authority& frontProxyCa,
                                                           const std::string& frontProxyUser,
                                                           const pki::Authority& clientCa) {
  const auto issue = [&](const pki::Authority& issuer, std::string_view user) {
    return issuer.issueWithNewKey({std::string(user)}, pki::Usage::Client,
                                  config.certificateLifetime);
  };
  const pki::Credential frontProxy = issue(frontProxyCa, frontProxyUser);
  const pki::Credential forKubelets = issue(clientCa, gateway::kKubeletClientUser);
  TRY_ASSIGN(const tls::Context kubelet, tls::Context::forClient(std::nullopt, forKubelets));
  TRY_ASSIGN(const kube::Kubeconfig kubeconfig, kube::Kubeconfig::load(config.kubeconfig));
  TRY_ASSIGN(const http::Endpoint own, kubeconfig.endpoint());
  TRY_ASSIGN(const http::Endpoint asFrontProxy, kubeconfig.endpointAs(frontProxy));
  TRY_ASSIGN(const http::Endpoint anonymous, kubeconfig.endpointAs(std::nullopt));
  // Its certificate is known to be good for the kubeconfig's name, and maybe for no other.
  const std::string& name = own.serverName.empty() ? own.url.authority.host : own.serverName;
  return Loaded{gateway::UpstreamAccess{name, own.proxy, own.tls, kubeconfig.token,
                                        asFrontProxy.tls, anonymous.tls, kubelet},
                kubeconfig.files,
                {{"front-proxy", frontProxy.chain.front().notAfter()},
                 {"kubelet-client", forKubelets.chain.front().notAfter()}},
                [=] {
                  return frontProxyCa.shouldRenew(frontProxy.chain.front()) ||
                         clientCa.shouldRenew(forKubelets.chain.front());
                },
                "the client certificates"};
}

}  // namespace

Reloadable<tls::Context>::Loader servingLoader(const Config& config, pki::Authority serverCa,
                                               pki::Subject own) {
  return std::bind_front(loadServing, config, std::move(serverCa), std::move(own));
}

Result<ClientCas> ClientCas::load(const Config& config, pki::Chain own) {
  ClientCas cas{.frontProxyNames = config.frontProxyNames};
  const std::string ownPath = Layout(config.dataDir).tls("client-ca.crt");
  cas.bundles.emplace_back("the client CA", std::bind_front(loadBundle, ownPath),
                           Loaded{std::move(own), {ownPath}});
  for (const std::string& path : {config.clientCaFile, config.frontProxyCaFile}) {
    if (path.empty()) continue;
    TRY_ASSIGN(auto bundle,
               Reloadable<pki::Chain>::load("a CA bundle", std::bind_front(loadBundle, path)));
    cas.bundles.push_back(std::move(bundle));
  }
  return cas;
}

auth::ClientTrust ClientCas::trust() const {
  const bool hasProxies = !frontProxyNames.empty();
  pki::Chain users;
  for (size_t i = 0; i < bundles.size() - (hasProxies ? 1 : 0); ++i) {
    std::ranges::copy(bundles[i].value(), std::back_inserter(users));
  }
  auth::ClientTrust trust{.users = pki::Trust(users), .frontProxyNames = frontProxyNames};
  if (hasProxies) trust.frontProxies.emplace(bundles.back().value());
  return trust;
}

Reloadable<gateway::UpstreamAccess>::Loader upstreamLoader(const Config& config,
                                                           const DataDir& data) {
  return std::bind_front(loadUpstreamAccess, config, data.frontProxyCa(), data.frontProxyUser(),
                         data.clientCa());
}

}  // namespace postern::server
