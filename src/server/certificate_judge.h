#pragma once

#include <utility>

#include "auth/client_trust.h"
#include "auth/credentials/identity.h"
#include "nodes/join/server/key_ring.h"
#include "nodes/join/server/kubelet_adopter.h"

namespace postern::server {

// Says whether a client's certificate counts, and for how long, by one worker's copy of the client
// CAs and of the nodes' records. So a request takes no lock and no hop to be authenticated.
class CertificateJudge {
 public:
  CertificateJudge(auth::ClientTrust trust, join::KubeletAdopter& adopter)
      : trust_(std::move(trust)), adopter_(adopter) {}

  [[nodiscard]] const auth::ClientTrust& trust() const { return trust_; }
  void useTrust(auth::ClientTrust trust);
  join::KeyRing& keys() { return keys_; }

  // For each request. The first use of a renewed key is recorded.
  Task<Result<>> vouch(const auth::ClientCertificate& certificate);
  // For a handshake.
  [[nodiscard]] bool knowsAtOnce(const auth::ClientCertificate& certificate) const;
  // Ends when the connection must.
  Task<Error> untilCutOff(const auth::Peer& peer, bool wasAccepted);

 private:
  Task<Error> untilJudgedAnew(const auth::Peer& peer);
  [[nodiscard]] bool judgesAlike(const auth::Peer& peer) const;

  auth::ClientTrust trust_;
  Signal trustChanged_;
  join::KeyRing keys_;
  join::KubeletAdopter& adopter_;
};

}  // namespace postern::server
