#include "server/apiserver_flags.h"

#include "auth/credentials/identity.h"
#include "base/json.h"
#include "kube/kubeconfig.h"
#include "kube/version.h"
#include "server/data_dir.h"

namespace postern::server {
namespace {

Result<> addCredentials(const Config& config, DataDir& data, ApiServerSetup& setup) {
  using enum pki::Usage;
  const Layout& layout = data.layout();
  const std::vector<std::string> masters{std::string(auth::kMastersGroup)};
  const auto addPair = [&](const char* certificateFlag, const char* keyFlag, std::string_view name,
                           const pki::Authority& issuer, const pki::Subject& subject,
                           pki::Usage usage) {
    setup.flags.emplace_back(certificateFlag, layout.tls(name) + ".crt");
    setup.flags.emplace_back(keyFlag, layout.tls(name) + ".key");
    return data.leaf(name, issuer, subject, usage);
  };
  pki::Subject serving = data.servingSubject(config);
  serving.commonName = "kube-apiserver";
  setup.flags.emplace_back("client-ca-file", layout.tls("client-ca.crt"));
  TRY(addPair("tls-cert-file", "tls-private-key-file", "serving-kube-apiserver", data.serverCa(),
              serving, Server));
  TRY(addPair("kubelet-client-certificate", "kubelet-client-key", "client-kube-apiserver",
              data.clientCa(), {"system:apiserver", masters}, Client));
  TRY(addPair("proxy-client-cert-file", "proxy-client-key-file", "client-auth-proxy",
              data.frontProxyCa(), {data.frontProxyUser()}, Client));
  setup.volumes.push_back({"postern-tls", layout.tlsFolder(), true});

  const Url apiServer = ownApiServer(config);
  const auto addKubeconfig = [&](const std::string& user, const pki::Subject& subject) -> Result<> {
    TRY(data.leaf("client-" + user, data.clientCa(), subject, Client));
    data.stage(layout.kubeconfig(user),
               kube::kubeconfigNaming(apiServer, layout.tls("server-ca.crt"),
                                      layout.tls("client-" + user)));
    return {};
  };
  TRY(addKubeconfig("supervisor", {"system:" + config.program + "-supervisor", masters}));
  TRY(addKubeconfig("controller", {"system:kube-controller-manager"}));
  TRY(addKubeconfig("scheduler", {"system:kube-scheduler"}));
  if (pathExists(layout.tls("service.key"))) return {};
  if (config.joinUrl) {
    return fail(Fault::Invalid,
                "the cluster has no service.key yet; run apiserver-flags on its first server");
  }
  if (pathExists(layout.datastore()) && pathExists(layout.kubeconfig("supervisor"))) {
    return fail(Fault::NotFound,
                "{} is gone, and a new key would end every service-account token; restore it, or "
                "write a new RSA key there",
                layout.tls("service.key"));
  }
  // RSA, which is all that many readers of service-account tokens take.
  data.stage(layout.tls("service.key"), pki::Key::generateRsa().privatePem());
  return {};
}

Result<> addEncryption(const Config& config, const DataDir& data, ApiServerSetup& setup) {
  if (!data.hasEncryption()) {
    if (const Layout& layout = data.layout(); pathExists(layout.encryptionState())) {
      return fail(Fault::NotFound,
                  "{} is gone, and encrypted Secrets cannot be read without it; restore it or, if "
                  "there are none, delete {}",
                  layout.encryptionConfig(), layout.encryptionState());
    }
    if (!config.encryptsSecrets) return {};
    return fail(
        Fault::Invalid,
        "--secrets-encryption is for a new cluster; run `postern secrets-encrypt enable` first");
  }
  const std::string file = data.layout().encryptionConfig();
  setup.flags.emplace_back("encryption-provider-config", file);
  setup.flags.emplace_back("encryption-provider-config-automatic-reload", "true");
  setup.volumes.push_back({"postern-encryption", parentOf(file), true});
  return {};
}

// A silent kubelet or webhook is still given up after 45 s. But by default the first 30 s may have
// passed before an outage begins, which leaves a quiet `logs -f` only 15 s.
Flags apiServerVariables(const Config& config) {
  if (config.policy.mode == tunnel::EgressMode::Disabled) return {};
  return {{"HTTP2_READ_IDLE_TIMEOUT_SECONDS", "10"}, {"HTTP2_PING_TIMEOUT_SECONDS", "35"}};
}

}  // namespace

std::string apiServerEnvironmentFile(const Config& config) {
  std::string text;
  for (const auto& [name, value] : apiServerVariables(config))
    text += fmt::format("{}={}\n", name, value);
  return text;
}

Result<ApiServerSetup> ApiServerSetup::prepare(const Config& config, int minor) {
  const Layout layout(config.dataDir);
  TRY_ASSIGN(const std::string socket, egressSocketFor(config));
  TRY_ASSIGN(DataDir data, DataDir::open(config));
  ApiServerSetup setup{.variables = apiServerVariables(config), .isAdopted = data.isAdopted()};
  if (!setup.isAdopted) TRY(addCredentials(config, data, setup));
  setup.flags.insert(setup.flags.end(),
                     {{"requestheader-client-ca-file", data.frontProxyCaFile()},
                      {"requestheader-allowed-names", data.frontProxyUser()},
                      {"requestheader-username-headers", "X-Remote-User"},
                      {"requestheader-group-headers", "X-Remote-Group"},
                      {"requestheader-extra-headers-prefix", "X-Remote-Extra-"}});
  if (minor >= kube::kFirstMinorWithUidHeader)
    setup.flags.emplace_back("requestheader-uid-headers", "X-Remote-Uid");
  // Every client's watches share Postern's connections.
  setup.flags.emplace_back("http2-max-streams-per-connection", "1000");
  if (config.policy.mode != tunnel::EgressMode::Disabled) {
    data.stageEgressConfig(socket);
    // Names come first because addresses repeat between sites. Aggregator routing makes the API
    // server dial a pod's address, which has a node, and not a Service's, which has none.
    setup.flags.insert(setup.flags.end(),
                       {{"egress-selector-config-file", layout.egressConfig()},
                        {"kubelet-preferred-address-types", "Hostname,InternalIP,ExternalIP"},
                        {"enable-aggregator-routing", "true"}});
    setup.volumes.push_back({"postern-config", parentOf(layout.egressConfig()), true});
    setup.volumes.push_back({"postern-socket", parentOf(socket), false});
  }
  if (config.advertiseAddress) setup.flags.emplace_back("endpoint-reconciler-type", "none");
  TRY(addEncryption(config, data, setup));
  TRY(data.commit());
  return setup;
}

std::string ApiServerSetup::asKubeadm(KubeadmApi api) const {
  const auto scalar = [](const std::string& value) { return json::serialize(json::Value(value)); };
  const auto listItem = [&](const std::string& name, const std::string& value) {
    return fmt::format("  - name: {}\n    value: {}\n", name, scalar(value));
  };
  std::string text = "apiServer:\n  extraArgs:\n";
  for (const auto& [name, value] : flags) {
    text += api == KubeadmApi::V1beta3 ? fmt::format("    {}: {}\n", name, scalar(value))
                                       : listItem(name, value);
  }
  if (api != KubeadmApi::V1beta3 && !variables.empty()) {
    text += "  extraEnvs:\n";
    for (const auto& [name, value] : variables) text += listItem(name, value);
  }
  if (!volumes.empty()) text += "  extraVolumes:\n";
  for (const Volume& volume : volumes) {
    text += fmt::format(
        "  - name: {0}\n    hostPath: {1}\n    mountPath: {1}\n    readOnly: {2}\n"
        "    pathType: DirectoryOrCreate\n",
        volume.name, scalar(volume.path), volume.readOnly);
  }
  return text;
}

}  // namespace postern::server
