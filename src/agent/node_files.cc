#include "agent/node_files.h"

#include "base/file.h"
#include "base/file_batch.h"
#include "base/json.h"
#include "base/text.h"
#include "kube/kubeconfig.h"
#include "nodes/join/protocol.h"

namespace postern::agent {
namespace {

constexpr int64_t kFolderFormat = 1;
constexpr std::string_view kPodNetworkFile = "pod-network.json";

}  // namespace

NodeFiles::NodeFiles(const std::string& dataDir) : folder_(absolutePath(dataDir + "/agent")) {}

std::string NodeFiles::path(std::string_view name) const {
  return fmt::format("{}/{}", folder_, name);
}

bool NodeFiles::hasJoined() const { return pathExists(path(join::kKubeletClient) + ".crt"); }

Result<std::optional<NodeCredentials>> NodeFiles::load() const {
  if (!hasJoined()) return std::nullopt;
  TRY_ASSIGN(auto serverAuthorities, pki::loadChain(path("server-ca.crt")));
  TRY_ASSIGN(auto clientAuthorities, pki::loadChain(path("client-ca.crt")));
  TRY_ASSIGN(auto serving, pki::Credential::load(path(join::kKubeletServing)));
  std::optional<pki::Credential> kubeProxy;
  const std::string proxyStem = path(join::kKubeProxyClient);
  if (pathExists(proxyStem + ".crt") || pathExists(proxyStem + ".key")) {
    TRY_ASSIGN(kubeProxy, pki::Credential::load(proxyStem));
  }
  TRY_ASSIGN(auto kubelet, pki::Credential::load(path(join::kKubeletClient)));
  return NodeCredentials{std::move(serverAuthorities), std::move(clientAuthorities),
                         std::move(serving), std::move(kubeProxy), std::move(kubelet)};
}

Result<> NodeFiles::save(const NodeCredentials& credentials) const {
  FileBatch files;
  const auto addPair = [&](std::string_view name, const pki::Credential& pair) -> Result<> {
    TRY(files.add(path(name) + ".key", pair.key.privatePem()));
    return files.add(path(name) + ".crt", pki::toPem(pair.chain));
  };
  TRY(files.add(path("server-ca.crt"), pki::toPem(credentials.serverAuthorities)));
  TRY(files.add(path("client-ca.crt"), pki::toPem(credentials.clientAuthorities)));
  TRY(addPair(join::kKubeletServing, credentials.serving));
  if (credentials.kubeProxy) TRY(addPair(join::kKubeProxyClient, *credentials.kubeProxy));
  // The kubelet's certificate marks the join as whole, so only the files that name it come later.
  TRY(addPair(join::kKubeletClient, credentials.kubelet));
  TRY(files.commit());
  // `postern join` puts it there, and may have ended long before the node is approved.
  ::unlink(path("join-token").c_str());
  return {};
}

Result<Remembered> NodeFiles::loadServers() const {
  const std::string file = path("state.json");
  if (!pathExists(file)) return Remembered();
  TRY_ASSIGN(const std::string text, readFile(file));
  const json::Value state = json::parse(text).value_or(nullptr);
  const int64_t format = json::number(state, "/format");
  if (format > kFolderFormat) {
    return fail(Fault::Invalid, "{} has format {}, from a newer Postern; this one reads up to {}",
                file, format, kFolderFormat);
  }
  const int64_t port = json::number(state, "/localPort");
  const int64_t formerPort = json::number(state, "/formerLocalPort");
  if (format < 1 || !std::in_range<uint16_t>(port) || !std::in_range<uint16_t>(formerPort)) {
    return fail(Fault::Invalid,
                "{} is damaged; if you remove it, the agent learns the servers again", file);
  }
  return Remembered{hostPortsAmong(json::texts(state, "/servers")), static_cast<uint16_t>(port),
                    static_cast<uint16_t>(formerPort)};
}

Result<> NodeFiles::saveServers(const Remembered& servers, const KubeletsWay& forKubelet) const {
  json::Object state{{"format", kFolderFormat},
                     {"servers", json::arrayOf(textsOf(servers.servers))},
                     {"localPort", servers.localPort}};
  if (servers.formerLocalPort != 0) state["formerLocalPort"] = servers.formerLocalPort;
  TRY(writeFile(path("state.json"), json::serialize(state) + "\n"));
  const auto naming = [&](std::string_view user) {
    return kube::kubeconfigNaming(forKubelet.url, path(forKubelet.authorities), path(user));
  };
  if (pathExists(path(join::kKubeProxyClient) + ".crt")) {
    TRY(writeFile(path("kubeproxy.kubeconfig"), naming(join::kKubeProxyClient)));
  }
  return writeFile(kubeletKubeconfig(), naming(join::kKubeletClient));
}

std::string NodeFiles::loadPodNetwork() const {
  return readFile(path(kPodNetworkFile)).value_or("");
}

Result<> NodeFiles::savePodNetwork(const std::string& text) const {
  const std::string file = path(kPodNetworkFile);
  const Result<> written = text.empty() ? Result<>() : writeFile(file, text);
  // The old one may name a neighbour that has been revoked.
  if (text.empty() || !written) ::unlink(file.c_str());
  return written;
}

Result<std::string> NodeFiles::loadPassword() const {
  const std::string file = path("node-password");
  if (!pathExists(file)) return "";
  TRY_ASSIGN(const std::string text, readFile(file));
  std::string password(trim(text));
  if (!password.empty() && printable(password) == password) return password;
  return fail(Fault::Invalid, "{} is damaged: it must hold one line of text", file);
}

Error NodeFiles::passwordIsLost(const NodeCredentials& held) const {
  return {Fault::Invalid,
          fmt::format("{} is gone, so this node cannot renew its certificates, which end at {}. "
                      "Restore the file; or run `postern node replace {}` on the server, and give "
                      "this agent a token",
                      path("node-password"), formatTime(held.kubelet.chain.front().notAfter()),
                      held.serving.chain.front().subject().commonName)};
}

Result<> NodeFiles::savePassword(const std::string& password) const {
  return writeFile(path("node-password"), password + "\n");
}

void NodeFiles::discardPassword(const std::string& existing) const {
  ::unlink(path("node-password").c_str());
  std::string made = folder_;
  while (made != existing && ::rmdir(made.c_str()) == 0) made = parentOf(made);
}

Result<std::optional<pki::Key>> NodeFiles::loadFirstKey() const {
  const std::string file = path(join::kKubeletServing) + ".key";
  if (!pathExists(file)) return std::nullopt;
  return pki::Key::load(file);
}

Result<> NodeFiles::saveFirstKey(const pki::Key& key) const {
  return writeFile(path(join::kKubeletServing) + ".key", key.privatePem());
}

}  // namespace postern::agent
