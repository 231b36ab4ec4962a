#include "cli/doctor/local_identity.h"

#include "agent/node_files.h"
#include "auth/credentials/identity.h"
#include "base/crypto.h"
#include "base/file.h"
#include "kube/kubeconfig.h"

namespace postern::doctor {
namespace {

Result<LocalIdentity> readKubelets(const std::string& path, const std::string& context) {
  TRY_ASSIGN(const kube::Kubeconfig file,
             kube::Kubeconfig::load(path, context, kube::Plugins::Unattended));
  const std::string user =
      file.credential ? file.credential->chain.front().subject().commonName : "";
  if (!user.starts_with(auth::kNodeUserPrefix)) {
    return fail(Fault::Invalid, "{} is not a kubelet's: it has no certificate for system:node:NAME",
                path);
  }
  const std::string name = user.substr(auth::kNodeUserPrefix.size());
  return LocalIdentity{.summary = fmt::format("{} belongs to node {}", path, name),
                       .name = name,
                       .kubelet = file.credential,
                       .authorities = file.authorities,
                       .proxy = file.proxy};
}

Result<LocalIdentity> readAgents(const agent::Config& config) {
  const agent::NodeFiles files(config.dataDir);
  TRY(files.loadServers());
  TRY_ASSIGN(const auto held, files.load());
  TRY_ASSIGN(std::string password, files.loadPassword());
  TRY(checkWritable(files.folder()));
  if (held && password.empty()) return fail(files.passwordIsLost(*held));
  // As good as the one that the agent would make.
  if (password.empty()) password = randomSecret();
  if (held) {
    const std::string name = held->serving.chain.front().subject().commonName;
    return LocalIdentity{fmt::format("{} belongs to node {}", files.folder(), name),
                         name,
                         password,
                         held->serving.key.fingerprint(),
                         held->kubelet,
                         held->serverAuthorities};
  }
  TRY_ASSIGN(const auto key, files.loadFirstKey());
  return LocalIdentity{fmt::format("it has not joined yet, and can write in {}", files.folder()),
                       config.nameToJoinUnder(), password, key ? key->fingerprint() : ""};
}

}  // namespace

Result<LocalIdentity> LocalIdentity::read(const agent::Config& config) {
  TRY_ASSIGN(LocalIdentity found, config.kubeconfig.empty()
                                      ? readAgents(config)
                                      : readKubelets(config.kubeconfig, config.context));
  if (!config.nodeName.empty() && config.nodeName != found.name) {
    return fail(Fault::Invalid, "{}, not to --node-name {}", found.summary, config.nodeName);
  }
  if (found.kubelet || config.token) return found;
  return fail(Fault::Invalid, "this node has not joined yet: give --token or --token-file");
}

}  // namespace postern::doctor
