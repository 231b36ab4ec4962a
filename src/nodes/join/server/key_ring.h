#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "nodes/join/server/rules.h"
#include "nodes/join/server/token_holds.h"
#include "store/records.h"

namespace postern::join {

// One loop's view of the node records, so that checking a request takes no lock and no hop.
class KeyRing {
 public:
  void set(const std::string& name, store::SharedRecord record);
  // For the certificates that name no node, which last only while it is neither rotated nor held.
  void useAgentToken(auth::TokenId token);
  void markLoaded() { loaded_ = true; }

  [[nodiscard]] store::SharedRecord find(std::string_view name) const;
  [[nodiscard]] Result<CertificateStatus> check(const auth::ClientCertificate& certificate) const;
  // Refuses a token of the node's pods if the node is revoked, or has been since it was issued.
  [[nodiscard]] Result<> checkNotRevoked(std::string_view node, std::string_view token) const;
  // Opens when the node is next revoked. It must not outlive the ring.
  std::shared_ptr<Latch> revocationOf(std::string_view node);

  // Ends, with the reason, when a certificate that was good has ceased to be. One that is
  // refused from the start may be joining again with a token, and is left alone.
  Task<Error> untilWithdrawn(const auth::ClientCertificate& certificate, bool wasGood);

  Task<Error> untilExpired(const auth::ClientCertificate& certificate) const;
  // Whether it is a kubelet's and no more, and that CA has certified its key for the same since.
  [[nodiscard]] bool isCertifiedBy(const auth::ClientCertificate& certificate,
                                   std::string_view issuerKeyId) const;

 private:
  struct Interest;
  struct Revocation;

  [[nodiscard]] Result<CertificateStatus> statusOf(
      const auth::ClientCertificate& certificate) const;
  void noteRevocation(const std::string& name, const store::NodeRecord* record);
  void wake(const std::string& node);
  std::shared_ptr<Interest> interestIn(std::string_view node);
  // A connection has proved that it holds the key, so it lasts while that key is certified.
  [[nodiscard]] WallTime endOf(const auth::ClientCertificate& certificate) const;

  std::unordered_map<std::string, store::SharedRecord> records_;
  std::unordered_map<std::string, std::weak_ptr<Interest>> interests_;
  std::unordered_map<std::string, WallTime> revokedUntil_;  // Of vacant records too.
  std::unordered_map<std::string, std::weak_ptr<Revocation>> revocations_;  // Those still to come.
  TokenHolds holds_;
  auth::TokenId agentToken_{};
  bool loaded_ = false;
};

}  // namespace postern::join
