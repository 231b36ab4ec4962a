#pragma once

#include "agent/config.h"

namespace postern::doctor {

// What an agent would find on its node when it starts.
struct LocalIdentity {
  // Blocks, and only reads.
  static Result<LocalIdentity> read(const agent::Config& config);

  [[nodiscard]] pki::Trust trust() const {
    return authorities.empty() ? pki::Trust::ofSystem() : pki::Trust(authorities);
  }

  std::string summary;
  std::string name;
  std::string password;  // Empty for a node that uses its kubelet's kubeconfig.
  std::string key;       // The fingerprint that it is known by, if it has one yet.
  std::optional<pki::Credential> kubelet;
  pki::Chain authorities;  // Empty until it has joined, or for the system's.
  std::optional<Url> proxy;
};

}  // namespace postern::doctor
