#pragma once

#include "base/published.h"
#include "ha/rotation/secret_replicator.h"
#include "nodes/join/server/issuer.h"
#include "server/credentials.h"

namespace postern::server {

// Keeps a running server's credentials current, through renewals, changed files and rotations.
// Lives on the control loop.
class CredentialManager {
 public:
  // Each is called after a change to what it names.
  struct Observer {
    std::function<void(const OwnContexts&)> contexts;
    std::function<void(const auth::ClientTrust&)> trust;
    std::function<void(const gateway::UpstreamAccess&)> access;
    std::function<void()> secrets;
  };

  CredentialManager(const Config& config, Credentials credentials, rotation::Secrets secrets);

  void start(Observer observer);
  void stop() { following_.cancelAll(); }

  rotation::SecretReplicator::LocalCopy localCopy();

  [[nodiscard]] const Credentials& credentials() const { return credentials_; }
  [[nodiscard]] const rotation::Authorities& authorities() const {
    return credentials_.leaves.authorities;
  }
  [[nodiscard]] const rotation::Secrets& secrets() const { return secrets_; }
  [[nodiscard]] const Published<join::Issuer>& issuer() const { return issuer_; }
  [[nodiscard]] std::string pin() const;
  // For node records that wait in Leases. The first signs.
  [[nodiscard]] std::vector<std::string> leaseKeys() const;

  [[nodiscard]] pki::Expiries expiries() const;

 private:
  [[nodiscard]] join::Issuer makeIssuer() const;
  Task<Result<>> install(rotation::Secrets secrets, rotation::SecretReplicator::Source source);
  void follow();
  Task<> renewLeaves();

  const Config& config_;
  Credentials credentials_;
  rotation::Secrets secrets_;
  Published<join::Issuer> issuer_;
  pki::Expiries storedExpiries_;
  Observer observer_;
  HelperPool disk_{"reloads", 1, 32};
  TaskSet following_;
};

}  // namespace postern::server
