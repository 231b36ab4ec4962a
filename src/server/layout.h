#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace postern::server {

// Where things are in a server's data directory. It follows k3s.
class Layout {
 public:
  explicit Layout(const std::string& dataDir) : root_(absolutePath(dataDir + "/server")) {}

  [[nodiscard]] const std::string& root() const { return root_; }
  [[nodiscard]] std::string serverToken() const { return root_ + "/token"; }
  [[nodiscard]] std::string agentToken() const { return root_ + "/agent-token"; }
  [[nodiscard]] std::string clusterState() const { return root_ + "/cred/cluster.json"; }
  [[nodiscard]] std::string checksums() const { return root_ + "/cred/checksums.json"; }
  [[nodiscard]] std::string incoming() const { return root_ + "/cred/incoming.json"; }
  [[nodiscard]] std::string encryptionConfig() const {
    return root_ + "/cred/encryption-config.json";
  }
  [[nodiscard]] std::string encryptionState() const {
    return root_ + "/cred/encryption-state.json";
  }
  [[nodiscard]] std::string datastore() const { return root_ + "/datastore.json"; }
  [[nodiscard]] std::string database() const { return root_ + "/db/nodes.db"; }
  [[nodiscard]] std::string histories() const { return root_ + "/db/history.db"; }
  [[nodiscard]] std::string tokens() const { return root_ + "/db/tokens.json"; }
  [[nodiscard]] std::string staticFolder() const { return root_ + "/static"; }
  [[nodiscard]] std::string ssh(std::string_view name) const {
    return fmt::format("{}/ssh/{}", root_, name);
  }
  [[nodiscard]] std::string egressSocket() const { return root_ + "/run/egress.sock"; }
  [[nodiscard]] std::string egressConfig() const {
    return root_ + "/etc/egress-selector-config.yaml";
  }

  [[nodiscard]] std::string tlsFolder() const { return root_ + "/tls"; }
  [[nodiscard]] std::string tls(std::string_view name) const {
    return fmt::format("{}/{}", tlsFolder(), name);
  }
  [[nodiscard]] std::string kubeconfig(std::string_view user) const {
    return fmt::format("{}/cred/{}.kubeconfig", root_, user);
  }

 private:
  std::string root_;
};

}  // namespace postern::server
