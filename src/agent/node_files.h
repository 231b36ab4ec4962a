#pragma once

#include <optional>
#include <string>

#include "agent/servers.h"
#include "base/url.h"
#include "net/pki/certificate.h"

namespace postern::agent {

// What a node holds once it has joined.
struct NodeCredentials {
  pki::Chain serverAuthorities;
  pki::Chain clientAuthorities;
  pki::Credential serving;
  std::optional<pki::Credential> kubeProxy;  // k8e signs none.
  pki::Credential kubelet;
};

// The agent's folder in the data directory, laid out as k3s's. Every call blocks.
class NodeFiles {
 public:
  explicit NodeFiles(const std::string& dataDir);

  [[nodiscard]] bool hasJoined() const;
  // Nothing if the node has not joined.
  [[nodiscard]] Result<std::optional<NodeCredentials>> load() const;
  [[nodiscard]] Result<> save(const NodeCredentials& credentials) const;

  // Fails if a newer Postern wrote the folder.
  [[nodiscard]] Result<Remembered> loadServers() const;
  // Also writes the kubeconfigs, which name `forKubelet`. Only after save().
  [[nodiscard]] Result<> saveServers(const Remembered& servers,
                                     const KubeletsWay& forKubelet) const;

  // Empty if there is none that can be read. The server says it all again.
  [[nodiscard]] std::string loadPodNetwork() const;
  // Empty text removes the file, and so does a failure.
  [[nodiscard]] Result<> savePodNetwork(const std::string& text) const;

  // Empty if there is none.
  [[nodiscard]] Result<std::string> loadPassword() const;
  // What a node that has joined and has none must be told.
  [[nodiscard]] Error passwordIsLost(const NodeCredentials& held) const;
  [[nodiscard]] Result<> savePassword(const std::string& password) const;
  // Takes back savePassword(), and the folders below `existing` that it made.
  void discardPassword(const std::string& existing) const;

  // The key that a node which has not joined is known by, and that its serving certificate will
  // have.
  [[nodiscard]] Result<std::optional<pki::Key>> loadFirstKey() const;
  [[nodiscard]] Result<> saveFirstKey(const pki::Key& key) const;

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::string kubeletKubeconfig() const { return path("kubelet.kubeconfig"); }

 private:
  [[nodiscard]] std::string path(std::string_view name) const;

  std::string folder_;
};

}  // namespace postern::agent
