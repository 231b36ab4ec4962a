#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "auth/credentials/user.h"
#include "base/address.h"
#include "base/time.h"
#include "net/pki/packed_chain.h"
#include "net/pki/trust.h"

// auth/credentials/ defines the tokens, users and certificate identities by which a caller is
// known. It is apart from auth/, which checks them, because the agent needs the same formats and
// none of the checks.

namespace postern {
class ConnectionShare;
class UnauthenticatedConnection;
}  // namespace postern

namespace postern::auth {

// A URI in every client certificate that Postern issues to a node, followed by the node's name.
// It ties kube-proxy's certificate to its node, and outlives the node's record.
constexpr std::string_view kIssuedToPrefix = "urn:postern:node:";
// In its place where the agent token alone was shown, followed by that token's digest.
constexpr std::string_view kIssuedUnderPrefix = "urn:postern:token:";
std::string digestOfToken(std::string_view password);

constexpr std::string_view kBootstrapUserPrefix = "system:bootstrap:";
// Whom the request-header CA certifies, on a link between servers.
constexpr std::string_view kServerUser = "postern:server";

// A verified client certificate, read as Kubernetes reads it.
struct ClientCertificate {
  static Result<ClientCertificate> verify(const pki::Chain& chain, const pki::Trust& trust);
  // The leaf of a chain that has been verified.
  static Result<ClientCertificate> read(const pki::Certificate& leaf, const pki::Verdict& verdict);

  [[nodiscard]] User toUser() const;
  [[nodiscard]] bool inGroup(std::string_view group) const;
  // The node whose kubelet this is, or nothing.
  [[nodiscard]] std::string_view kubeletOf() const;
  // The node whose record must vouch for it, or nothing.
  [[nodiscard]] std::string_view owner() const { return issuedTo.empty() ? kubeletOf() : issuedTo; }

  std::string user;
  std::vector<std::string> groups;
  std::string uid;
  std::string issuedTo;
  std::string issuedUnder;
  std::string fingerprint;
  std::string keyFingerprint;
  std::string issuerKeyId;
  WallTime notBefore;
  WallTime notAfter;
  pki::Verdict verdict;
};

// The other end of a connection.
struct Peer {
  [[nodiscard]] const ClientCertificate* certificate() const {
    return presented && presented->has_value() ? &**presented : nullptr;
  }

  HostPort address;
  std::shared_ptr<const HostPort> balancer;  // The socket's far end, if a PROXY header came.
  // What its chain proves, if it sent one, or why it proves nothing.
  std::optional<Result<ClientCertificate>> presented;
  pki::PackedChain chain;
  WallTime frontProxyUntil;   // In the past, unless it may name other users.
  WallTime serverUntil;       // In the past, unless it is another server.
  uint64_t trustVersion = 0;  // That judged its chain.
  bool isEgressSocket = false;
  std::shared_ptr<ConnectionShare> share;  // On the TLS port.
  std::shared_ptr<UnauthenticatedConnection>
      unauthenticated;                 // Unless its certificate got it a share at once.
  mutable SharedUser certificateUser;  // Made by its first request. A tunnel needs none.
};

// Who sent a request.
struct Caller {
  enum class Proof : uint8_t {
    None,
    JoinToken,
    FrontProxy,
    Certificate,
    BearerToken,
    EgressSocket,
    KonnectivityAgent,
    ServerToken,
    Peer
  };

  // The certificate, if that is what the caller is known by.
  [[nodiscard]] const ClientCertificate* certificate() const {
    return proof == Proof::Certificate ? peer.certificate() : nullptr;
  }
  // Whether Postern can vouch for its user to the API server.
  [[nodiscard]] bool isKubernetesUser() const {
    return proof == Proof::Certificate || proof == Proof::BearerToken ||
           proof == Proof::FrontProxy || proof == Proof::EgressSocket;
  }
  // Empty unless it is known by one.
  [[nodiscard]] std::string_view bootstrapTokenId() const;
  // For messages.
  [[nodiscard]] std::string describe() const;

  const Peer& peer;
  Proof proof = Proof::None;
  SharedUser user = anonymousUser();
};

Result<> checkExpiry(WallTime end);

}  // namespace postern::auth
