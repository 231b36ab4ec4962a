#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "auth/credentials/token.h"
#include "ha/rotation/secrets.h"
#include "net/pki/authority.h"
#include "server/config.h"
#include "server/layout.h"

namespace postern::server {

// A server's CAs, tokens and certificates on disk. What is missing is made in memory, and nothing
// is written before commit(), so a fault found on the way changes nothing. Blocks.
class DataDir {
 public:
  // Keeps other processes from preparing the same directory until it is destroyed.
  static Result<DataDir> open(const Config& config);

  // The credential at tls/NAME.{crt,key}, certified again if it is missing, old or different.
  Result<pki::Credential> leaf(std::string_view name, const pki::Authority& issuer,
                               const pki::Subject& subject, pki::Usage usage);
  void stage(std::string path, std::string text);
  void stageEgressConfig(const std::string& socketPath);
  Result<> commit();

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const pki::Authority& serverCa() const { return authorities_[0]; }
  [[nodiscard]] const pki::Authority& clientCa() const { return authorities_[1]; }
  [[nodiscard]] const pki::Authority& frontProxyCa() const { return authorities_[2]; }
  [[nodiscard]] rotation::Authorities authorities() const {
    return {serverCa(), clientCa(), frontProxyCa()};
  }
  [[nodiscard]] const rotation::State& state() const { return state_; }
  // Whether there is an encryption file, or will be after commit().
  [[nodiscard]] bool hasEncryption() const { return hasEncryption_; }
  [[nodiscard]] const std::vector<auth::Token>& tokens() const { return tokens_; }

  // Whether the CAs are an existing cluster's, which the data directory only links to.
  [[nodiscard]] bool isAdopted() const { return !adoptedStems_.empty(); }
  [[nodiscard]] std::string frontProxyCaFile() const;
  // The name that the API server expects of a front proxy.
  [[nodiscard]] std::string frontProxyUser() const;
  // Every name and address by which the server or the API server may be called.
  [[nodiscard]] pki::Subject servingSubject(const Config& config) const;

 private:
  explicit DataDir(const Config& config)
      : layout_(config.dataDir), lifetime_(config.certificateLifetime) {}

  Result<> loadAuthority(size_t index, const std::string& program);
  Result<> loadToken(const std::string& path, const std::string& user);
  Result<> loadState(const Config& config);
  void stageEncryption();

  Layout layout_;
  Duration lifetime_;
  Descriptor lock_;
  std::vector<std::string> adoptedStems_;
  std::vector<pki::Authority> authorities_;
  std::vector<auth::Token> tokens_;
  rotation::State state_;
  bool hasEncryption_ = false;
  std::vector<std::pair<std::string, std::string>> stagedLinks_;
  std::vector<std::pair<std::string, std::string>> stagedFiles_;
};

// --egress-socket, or else the one that an earlier command told the API server, or else the data
// directory's own.
Result<std::string> egressSocketFor(const Config& config);

}  // namespace postern::server
