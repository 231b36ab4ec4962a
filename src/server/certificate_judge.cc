#include "server/certificate_judge.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "async/concurrency.h"

namespace postern::server {

void CertificateJudge::useTrust(auth::ClientTrust trust) {
  trust.version = trust_.version + 1;
  trust_ = std::move(trust);
  trustChanged_.notify();
}

Task<Result<>> CertificateJudge::vouch(const auth::ClientCertificate& certificate) {
  CO_TRY_ASSIGN(const join::CertificateStatus status, keys_.check(certificate));
  if (status != join::CertificateStatus::Renewed) co_return {};
  co_return co_await adopter_.noteRenewal(certificate);
}

// One that was issued under a token names no node, so it waits for the authenticator.
bool CertificateJudge::knowsAtOnce(const auth::ClientCertificate& certificate) const {
  if (!certificate.issuedUnder.empty()) return false;
  if (certificate.owner().empty()) return true;
  // Until the records are read, the nodes' connections would all be unauthenticated, and keep
  // evicting each other.
  const auto status = keys_.check(certificate);
  return status || status.error().fault == Fault::Unavailable;
}

// A node's watches and tunnels end with its key, not at their next request.
Task<Error> CertificateJudge::untilCutOff(const auth::Peer& peer, bool wasAccepted) {
  const auth::ClientCertificate* certificate = peer.certificate();
  if (certificate == nullptr || (certificate->owner().empty() && certificate->issuedUnder.empty()))
    return untilJudgedAnew(peer);
  return race(keys_.untilWithdrawn(*certificate, wasAccepted), keys_.untilExpired(*certificate),
              untilJudgedAnew(peer));
}

Task<Error> CertificateJudge::untilJudgedAnew(const auth::Peer& peer) {
  if (peer.chain.empty()) co_await forever();
  for (uint64_t judged = peer.trustVersion;;) {
    while (judged == trust_.version) co_await trustChanged_.wait();
    // Spread out, so that a fleet's signatures are not all checked in one turn.
    co_await sleepFor(Backoff(1s, 1s).next());
    judged = trust_.version;
    if (!judgesAlike(peer)) co_return Error{Fault::Unauthenticated, "the client CAs have changed"};
  }
}

bool CertificateJudge::judgesAlike(const auth::Peer& peer) const {
  auth::Peer again;
  trust_.identify(again, peer.chain);
  // A node has proved that it holds the key, and a newer CA has certified that since.
  const auto hasCertifiedSince = [&](const std::string& keyId) {
    return !keyId.empty() && keyId != peer.certificate()->issuerKeyId &&
           keys_.isCertifiedBy(*peer.certificate(), keyId);
  };
  if (peer.certificate() != nullptr && again.certificate() == nullptr &&
      std::ranges::any_of(trust_.signerKeyIds, hasCertifiedSince)) {
    return true;
  }
  return again.presented->has_value() == peer.presented->has_value() &&
         again.frontProxyUntil == peer.frontProxyUntil && again.serverUntil == peer.serverUntil;
}

}  // namespace postern::server
