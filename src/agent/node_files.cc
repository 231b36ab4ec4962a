#include "agent/node_files.h"

#include "base/file.h"
#include "base/text.h"
#include "join/rules.h"
#include "kube/kubeconfig.h"

namespace postern::agent {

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

Result<> NodeFiles::save(const NodeCredentials& credentials, const Url& server) const {
  const std::string serverCa = path("server-ca.crt");
  TRY(writeFile(serverCa, pki::toPem(credentials.serverAuthorities)));
  TRY(writeFile(path("client-ca.crt"), pki::toPem(credentials.clientAuthorities)));
  TRY(credentials.serving.save(path(join::kKubeletServing)));
  if (credentials.kubeProxy) TRY(credentials.kubeProxy->save(path(join::kKubeProxyClient)));
  // The kubelet's certificate marks the join as whole, so only the files that name it come later.
  TRY(credentials.kubelet.save(path(join::kKubeletClient)));
  if (credentials.kubeProxy) {
    TRY(writeFile(path("kubeproxy.kubeconfig"),
                  kube::kubeconfigNaming(server, serverCa, path(join::kKubeProxyClient))));
  }
  return writeFile(path("kubelet.kubeconfig"),
                   kube::kubeconfigNaming(server, serverCa, path(join::kKubeletClient)));
}

Result<std::string> NodeFiles::loadPassword() const {
  const std::string file = path("node-password");
  if (!pathExists(file)) return "";
  TRY_ASSIGN(const std::string text, readFile(file));
  std::string password(trim(text));
  if (!password.empty() && printable(password) == password) return password;
  return fail(Fault::Invalid, "{} is damaged: it must hold one line of text", file);
}

Result<> NodeFiles::savePassword(const std::string& password) const {
  return writeFile(path("node-password"), password + "\n");
}

void NodeFiles::discardPassword(const std::string& existing) const {
  ::unlink(path("node-password").c_str());
  std::string made = folder_;
  while (made != existing && ::rmdir(made.c_str()) == 0) made = parentOf(made);
}

}  // namespace postern::agent
