#include "tenant/proxy/credentials.h"

#include <cstdlib>

#include "base/text.h"
#include "kube/kubeconfig.h"

namespace postern::tenant::proxy {
namespace {

using gateway::Loaded;

constexpr std::string_view kAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";

Result<Loaded<TenantKeys>> loadTenantKeys(const std::string& folder) {
  TRY_ASSIGN(tenant::DataDir data, tenant::DataDir::load(folder));
  const pki::Trust trust(data.serverCa.bundle());
  TRY_ASSIGN(const tls::Context own, tls::Context::forClient(trust, data.postern));
  TRY_ASSIGN(const tls::Context frontProxy, tls::Context::forClient(trust, data.frontProxy));
  TRY_ASSIGN(const tls::Context anonymous, tls::Context::forClient(trust));
  std::vector<std::string> files;
  for (const std::string_view stem : {tenant::kServerCaStem, tenant::kClientCaStem,
                                      tenant::kFrontProxyStem, tenant::kPosternStem}) {
    files.push_back(fmt::format("{}/{}.crt", folder, stem));
  }
  pki::Expiries expiries{{"client-postern", data.postern.chain.front().notAfter()},
                         {"front-proxy", data.frontProxy.chain.front().notAfter()}};
  // The API server's certificate has this name, wherever it runs.
  const gateway::UpstreamAccess access{"localhost",           {}, own, "", frontProxy, anonymous,
                                       {anonymous, anonymous}};
  return Loaded{TenantKeys{std::move(data), access}, std::move(files), std::move(expiries)};
}

Result<Loaded<HostAccess>> loadHostKubeconfig(const std::string& path, const std::string& context) {
  TRY_ASSIGN(const kube::Kubeconfig kubeconfig,
             kube::Kubeconfig::load(path, context, kube::Plugins::Unattended));
  TRY_ASSIGN(http::Endpoint endpoint, kubeconfig.endpoint());
  return Loaded{HostAccess{std::move(endpoint), kubeconfig.token},
                kubeconfig.files,
                {},
                [kubeconfig] { return kubeconfig.isDue(); },
                "the plugin's credential"};
}

Result<Loaded<HostAccess>> loadPodAccount() {
  const char* host = std::getenv("KUBERNETES_SERVICE_HOST");
  const char* portText = std::getenv("KUBERNETES_SERVICE_PORT");
  const auto port = parseNumber<uint16_t>(portText != nullptr ? portText : "");
  if (host == nullptr || !port) {
    return fail(Fault::Invalid,
                "the data directory has no {}, and this is not a pod; give --kubeconfig",
                tenant::kHostKubeconfigFile);
  }
  const std::string caFile = fmt::format("{}/ca.crt", kAccountFolder);
  const std::string tokenFile = fmt::format("{}/token", kAccountFolder);
  TRY_ASSIGN(const pki::Chain authorities, pki::loadChain(caFile));
  TRY_ASSIGN(const std::string token, readFile(tokenFile));
  TRY_ASSIGN(const tls::Context context, tls::Context::forClient(pki::Trust(authorities)));
  const http::Endpoint endpoint{{.authority = {host, *port}}, context};
  return Loaded{HostAccess{endpoint, std::string(trim(token))}, {caFile, tokenFile}};
}

gateway::Reloadable<HostAccess>::Loader hostLoaderFor(const Config& config) {
  const std::string usual = fmt::format("{}/{}", config.dataDir, tenant::kHostKubeconfigFile);
  if (!config.hostKubeconfig.empty())
    return std::bind_front(loadHostKubeconfig, config.hostKubeconfig, config.context);
  if (pathExists(usual)) return std::bind_front(loadHostKubeconfig, usual, config.context);
  return loadPodAccount;
}

Result<http::Endpoint> hookEndpoint(const Url& url, const std::string& caFile) {
  std::optional<pki::Trust> trust;
  if (caFile.empty()) {
    trust = pki::Trust::ofSystem();
  } else {
    const auto authorities = pki::loadChain(caFile);
    if (!authorities) return authorities.error().within("--hook-ca-file");
    trust.emplace(*authorities);
  }
  TRY_ASSIGN(const tls::Context context, tls::Context::forClient(trust));
  return http::Endpoint{{.authority = url.authority}, context};
}

}  // namespace

Result<Credentials> Credentials::load(const Config& config) {
  TRY_ASSIGN(auto keys, gateway::Reloadable<TenantKeys>::load(
                            "the tenant's keys", std::bind_front(loadTenantKeys, config.dataDir)));
  TRY_ASSIGN(auto account, gateway::Reloadable<HostAccess>::load("the host's credentials",
                                                                 hostLoaderFor(config)));
  Credentials all{std::move(keys), std::move(account)};
  if (config.hookUrl) {
    TRY_ASSIGN(all.hook, hookEndpoint(*config.hookUrl, config.hookCaFile));
  }
  return all;
}

}  // namespace postern::tenant::proxy
