#pragma once

#include <array>
#include <map>

#include "auth/authenticator.h"
#include "base/json.h"
#include "net/pki/authority.h"

// What all servers of a cluster share, and the form in which k3s passes it. Does no I/O.
namespace postern::rotation {

constexpr size_t kLargestPayload = size_t{1} << 20;
constexpr std::string_view kSecretsPath = "/postern/v1/link/secrets";

// By their keys in the payload.
using Files = std::map<std::string, std::string>;

struct SharedFile {
  std::string_view key;
  std::string_view path;  // Below the data directory's server/.
};

// In the order of writing: a CA's bridges are there before anything can read the CA.
constexpr std::array<SharedFile, 17> kSharedFiles{{
    {"ServerCABridges", "tls/server-ca.bridge.pem"},
    {"ServerCAKey", "tls/server-ca.key"},
    {"ServerCA", "tls/server-ca.crt"},
    {"ClientCABridges", "tls/client-ca.bridge.pem"},
    {"ClientCAKey", "tls/client-ca.key"},
    {"ClientCA", "tls/client-ca.crt"},
    {"RequestHeaderCABridges", "tls/request-header-ca.bridge.pem"},
    {"RequestHeaderCAKey", "tls/request-header-ca.key"},
    {"RequestHeaderCA", "tls/request-header-ca.crt"},
    {"ETCDServerCAKey", "tls/etcd/server-ca.key"},
    {"ETCDServerCA", "tls/etcd/server-ca.crt"},
    {"ETCDPeerCAKey", "tls/etcd/peer-ca.key"},
    {"ETCDPeerCA", "tls/etcd/peer-ca.crt"},
    {"ServiceKey", "tls/service.key"},
    {"IPSECKey", "cred/ipsec.psk"},
    {"EncryptionConfig", "cred/encryption-config.json"},
    {"EncryptionHash", "cred/encryption-state.json"},
}};

Result<Files> filesIn(const json::Value& payload);
json::Object payloadOf(const Files& files, WallTime changed);

struct Authorities {
  pki::Authority server;
  pki::Authority client;
  pki::Authority frontProxy;
};

// What k3s has no file for.
struct State {
  // From the start of a rotation of CAs to its end.
  struct CaTransition {
    bool operator==(const CaTransition&) const = default;

    WallTime began;
    Files bundles;  // As they are to be at the end.
    std::string oldLeaseKey;
  };
  // From the start of a re-encryption to its end.
  struct Rewriting {
    bool operator==(const Rewriting&) const = default;

    std::string server;  // That does it.
    bool keepsKeys = false;
  };

  static Result<State> decode(std::string_view text);
  [[nodiscard]] std::string encode() const;
  bool operator==(const State&) const = default;

  int64_t generation = 0;
  WallTime changed;
  std::string cluster;      // It outlasts every rotation.
  bool isBorrowed = false;  // Some server's CAs are from --pki-dir.
  std::optional<CaTransition> caTransition;
  std::vector<std::string> restarts;  // What the last rotation of CAs asks of the administrator.
  std::optional<Rewriting> rewriting;
};

struct Secrets {
  // From a whole payload, which may be k3s's own.
  static Result<Secrets> decode(const json::Value& payload);
  [[nodiscard]] json::Object encode(std::string_view program) const;
  bool operator==(const Secrets&) const = default;

  // Empty if there is none.
  [[nodiscard]] std::string file(const std::string& key) const;
  // `name` is the key of its bundle.
  [[nodiscard]] Result<pki::Authority> authority(const std::string& name) const;
  [[nodiscard]] Result<Authorities> authorities() const;

  Files files;
  auth::JoinPasswords passwords;
  State state;
};

// The name of a cluster that begins with this client CA.
std::string clusterOf(const pki::Authority& clientCa);
// What signs the node records that wait in Leases.
std::string leaseKeyOf(const pki::Authority& clientCa);
Result<> vetPassword(std::string_view password);

}  // namespace postern::rotation
