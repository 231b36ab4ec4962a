#include "server/credentials.h"

#include "base/crypto.h"
#include "gateway/cluster_objects.h"
#include "ha/peers/announcements.h"
#include "kube/kubeconfig.h"
#include "server/layout.h"
#include "tunnel/native/protocol.h"

namespace postern::server {
namespace {

Result<tls::Context> serverContext(const pki::Credential& credential) {
  return tls::Context::forServer(credential,
                                 {std::string(tunnel::native::kAlpnName), "h2", "http/1.1"});
}

// A ticket stands for both ends' certificates, so it takes both CAs' keys, and ends with either.
std::string ticketSecretOf(const rotation::Authorities& all) {
  return hmacBytes(
      "SHA256", all.server.credential().key.privatePem() + all.client.credential().key.privatePem(),
      "TLS session tickets");
}

Result<> addUsersCertificate(const Config& config, Loaded<OwnContexts>& loaded) {
  TRY_ASSIGN(pki::Chain chain, pki::loadChain(config.certificateFile));
  TRY_ASSIGN(pki::Key key, pki::Key::load(config.keyFile));
  const auto pair = pki::Credential::of(std::move(chain), std::move(key));
  const auto named = pair ? serverContext(*pair) : fail(pair.error());
  if (!named) return named.error().within("{} and {}", config.certificateFile, config.keyFile);
  if (pair->chain.front().subject().dnsNames.empty()) {
    return fail(Fault::Invalid, "{} holds no DNS name, so no client could ask for it",
                config.certificateFile);
  }
  loaded.value.serving.deferTo(*named);
  loaded.files = {config.certificateFile, config.keyFile};
  loaded.expiries["tls-cert-file"] = pair->chain.front().notAfter();
  return {};
}

// A CA may be limited to some names or uses. Every peer would then refuse what it signs.
Result<> checkCanSign(std::string_view name, const pki::Authority& ca, const pki::Subject& subject,
                      pki::Usage usage) {
  const Result<> valid =
      pki::Trust(ca.bundle()).verify(ca.issueWithNewKey(subject, usage, 1h).chain, usage);
  if (valid) return {};
  return fail(
      Fault::Invalid,
      "what the {} CA signs would be refused ({}); use a CA with no limits on names or uses", name,
      valid.error().message);
}

Result<Loaded<OwnContexts>> loadContexts(const Config& config, const rotation::Authorities& all,
                                         const pki::Subject& subject) {
  using enum pki::Usage;
  const Duration lifetime = config.certificateLifetime;
  const std::string user(auth::kServerUser);
  const auto own = all.server.issueWithNewKey(subject, Server, lifetime);
  const auto answering =
      all.frontProxy.issueWithNewKey({user, {}, {std::string(peers::kLinkName)}}, Server, lifetime);
  const auto calling = all.frontProxy.issueWithNewKey({user}, Client, lifetime);
  TRY_ASSIGN(tls::Context serving, serverContext(own));
  TRY_ASSIGN(const tls::Context forLinks, serverContext(answering));
  TRY_ASSIGN(const tls::Context linking,
             tls::Context::forClient(pki::Trust(all.frontProxy.bundle()), calling));
  serving.deferTo(forLinks);
  serving.useTickets(ticketSecretOf(all));

  const auto isDue = [all, first = own.chain.front(), second = calling.chain.front()] {
    return all.server.shouldRenew(first) || all.frontProxy.shouldRenew(second);
  };
  Loaded<OwnContexts> loaded{
      {serving, linking},
      {},
      {{"serving", own.chain.front().notAfter()}, {"peer", calling.chain.front().notAfter()}},
      isDue,
      "the serving certificate"};
  if (!config.certificateFile.empty()) TRY(addUsersCertificate(config, loaded));
  return loaded;
}

Result<Loaded<pki::Chain>> loadBundle(const std::string& path) {
  TRY_ASSIGN(pki::Chain chain, pki::loadChain(path));
  return Loaded{std::move(chain), {path}};
}

Result<gateway::KubeletAccess> loadKubeletAccess(const std::string& caFile,
                                                 const pki::Credential& credential) {
  TRY_ASSIGN(const tls::Context trusting, tls::Context::forClient(std::nullopt, credential));
  if (caFile.empty()) return gateway::KubeletAccess{trusting, trusting};
  const auto authorities = pki::loadChain(caFile);
  if (!authorities) return authorities.error().within("--kubelet-certificate-authority");
  TRY_ASSIGN(const tls::Context verifying,
             tls::Context::forClient(pki::Trust(*authorities), credential));
  return gateway::KubeletAccess{trusting, verifying};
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
  TRY_ASSIGN(const auto kubelet, loadKubeletAccess(config.kubeletCaFile, forKubelets));
  TRY_ASSIGN(const kube::Kubeconfig kubeconfig,
             kube::Kubeconfig::load(config.kubeconfig, config.context, kube::Plugins::Unattended));
  TRY_ASSIGN(const http::Endpoint own, kubeconfig.endpoint());
  TRY_ASSIGN(const http::Endpoint asFrontProxy, kubeconfig.endpointAs(frontProxy));
  TRY_ASSIGN(const http::Endpoint anonymous, kubeconfig.endpointAs(std::nullopt));
  // Its certificate is known to be good for the kubeconfig's name, and maybe for no other.
  const std::string& name = own.serverName.empty() ? own.url.authority.host : own.serverName;
  std::vector<std::string> files = kubeconfig.files;
  if (!config.kubeletCaFile.empty()) files.push_back(config.kubeletCaFile);
  return Loaded{gateway::UpstreamAccess{name, own.proxy, own.tls, kubeconfig.token,
                                        asFrontProxy.tls, anonymous.tls, kubelet},
                std::move(files),
                {{"front-proxy", frontProxy.chain.front().notAfter()},
                 {"kubelet-client", forKubelets.chain.front().notAfter()}},
                [=] {
                  return kubeconfig.isDue() || frontProxyCa.shouldRenew(frontProxy.chain.front()) ||
                         clientCa.shouldRenew(forKubelets.chain.front());
                },
                kubeconfig.renewal ? "the plugin's credential" : "the client certificates"};
}

}  // namespace

Result<Credentials> Credentials::load(const Config& config, Names names,
                                      const rotation::Authorities& authorities) {
  const Layout layout(config.dataDir);
  const pki::Subject client{names.frontProxyUser};
  TRY(checkCanSign("server", authorities.server, names.serving, pki::Usage::Server));
  TRY(checkCanSign("client", authorities.client, client, pki::Usage::Client));
  TRY(checkCanSign("request-header", authorities.frontProxy, client, pki::Usage::Client));
  TRY_ASSIGN(auto contexts, Reloadable<OwnContexts>::load(
                                "the serving certificate",
                                std::bind_front(loadContexts, config, authorities, names.serving)));
  StoredLeaves leaves{layout, authorities, config.certificateLifetime, names.ownUrl};
  Credentials all{
      std::move(names), std::move(leaves), std::move(contexts), {}, config.frontProxyNames};

  const std::string ownPath = layout.tls("client-ca.crt");
  all.clientCas.emplace_back("the client CA", std::bind_front(loadBundle, ownPath),
                             Loaded{authorities.client.bundle(), {ownPath}});
  for (const std::string& path : {config.clientCaFile, config.frontProxyCaFile}) {
    if (path.empty()) continue;
    TRY_ASSIGN(auto bundle,
               Reloadable<pki::Chain>::load("a CA bundle", std::bind_front(loadBundle, path)));
    all.clientCas.push_back(std::move(bundle));
  }
  if (config.kubeconfig.empty()) return all;

  const auto loader = std::bind_front(loadUpstreamAccess, config, authorities.frontProxy,
                                      all.names.frontProxyUser, authorities.client);
  TRY_ASSIGN(all.upstream, Reloadable<gateway::UpstreamAccess>::load("the kubeconfig", loader));
  return all;
}

void Credentials::replaceWith(Credentials next) {
  leaves = std::move(next.leaves);
  contexts.replaceWith(std::move(next.contexts));
  for (size_t i = 0; i < clientCas.size(); ++i)
    clientCas[i].replaceWith(std::move(next.clientCas[i]));
  if (upstream && next.upstream) upstream->replaceWith(*std::move(next.upstream));
}

auth::ClientTrust Credentials::trust() const {
  const bool hasProxies = !frontProxyNames.empty();
  pki::Chain users;
  for (size_t i = 0; i < clientCas.size() - (hasProxies ? 1 : 0); ++i) {
    std::ranges::copy(clientCas[i].value(), std::back_inserter(users));
  }
  auth::ClientTrust trust{.users = pki::Trust(users),
                          .frontProxyNames = frontProxyNames,
                          .servers = pki::Trust(leaves.authorities.frontProxy.bundle())};
  for (const pki::Certificate& ca : leaves.authorities.client.bundle())
    trust.signerKeyIds.push_back(ca.keyId());
  if (hasProxies) trust.frontProxies.emplace(clientCas.back().value());
  return trust;
}

void Credentials::report(metrics::Report& report) const {
  contexts.report(report);
  for (const auto& bundle : clientCas) bundle.report(report);
  if (upstream) upstream->report(report);
}

}  // namespace postern::server
