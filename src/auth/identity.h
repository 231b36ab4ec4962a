#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/time.h"
#include "pki/trust.h"

namespace postern::auth {

constexpr std::string_view kMastersGroup = "system:masters";
constexpr std::string_view kNodesGroup = "system:nodes";
constexpr std::string_view kNodeUserPrefix = "system:node:";
// A URI in every client certificate that Postern issues to a node, followed by the node's name.
// It ties kube-proxy's certificate to its node, and outlives the node's record.
constexpr std::string_view kIssuedToPrefix = "urn:postern:node:";

// A verified client certificate, read as Kubernetes reads it.
struct ClientCertificate {
  static Result<ClientCertificate> verify(const pki::Chain& chain, const pki::Trust& trust);

  [[nodiscard]] bool inGroup(std::string_view group) const;
  // The node whose kubelet this is, or nothing.
  [[nodiscard]] std::string_view kubeletOf() const;
  // The node whose record must vouch for it, or nothing.
  [[nodiscard]] std::string_view owner() const { return issuedTo.empty() ? kubeletOf() : issuedTo; }

  std::string user;
  std::vector<std::string> groups;
  std::string uid;
  std::string issuedTo;
  std::string fingerprint;
  std::string keyFingerprint;
  WallTime notBefore;
  WallTime notAfter;
};

// The other end of a connection.
struct Peer {
  HostPort address;
  // What it presented, if anything, or why that proves nothing.
  std::optional<Result<ClientCertificate>> presented;

  [[nodiscard]] const ClientCertificate* certificate() const {
    return presented && presented->has_value() ? &**presented : nullptr;
  }
};

// Who sent a request.
struct Caller {
  enum class Proof : uint8_t {
    None,
    JoinToken,
    Certificate,
    BearerToken,  // Unchecked: only the API server can say whose it is.
  };

  // The certificate, if that is what the caller is known by.
  [[nodiscard]] const ClientCertificate* certificate() const {
    return proof == Proof::Certificate ? peer.certificate() : nullptr;
  }
  // For messages.
  [[nodiscard]] std::string describe() const;

  const Peer& peer;
  Proof proof = Proof::None;
};

}  // namespace postern::auth
