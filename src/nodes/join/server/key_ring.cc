#include "nodes/join/server/key_ring.h"

#include "auth/bearer_token.h"

namespace postern::join {

// Shared by the connections of one node, so that a change wakes them and no others.
struct KeyRing::Interest {
  Interest(KeyRing& owner, std::string name) : ring(owner), node(std::move(name)) {}
  Interest(const Interest&) = delete;
  Interest& operator=(const Interest&) = delete;
  ~Interest() { ring.interests_.erase(node); }

  KeyRing& ring;
  std::string node;
  Signal changed;
};

// Shared by the long requests of one node's pods.
struct KeyRing::Revocation : Latch {
  Revocation(KeyRing& owner, std::string name) : ring(owner), node(std::move(name)) {}
  Revocation(const Revocation&) = delete;
  Revocation& operator=(const Revocation&) = delete;
  ~Revocation() {
    const auto listed = ring.revocations_.find(node);
    if (listed != ring.revocations_.end() && listed->second.expired())
      ring.revocations_.erase(listed);
  }

  KeyRing& ring;
  std::string node;
};

void KeyRing::set(const std::string& name, store::SharedRecord record) {
  if (holds_.note(name, record.get())) wake("");
  noteRevocation(name, record.get());
  if (unlessVacant(record)) {
    records_[name] = std::move(record);
  } else {
    records_.erase(name);
  }
  wake(name);
}

void KeyRing::noteRevocation(const std::string& name, const store::NodeRecord* record) {
  const auto before = revokedUntil_.extract(name);
  if (record == nullptr) return;
  if (record->revokedUntil != WallTime()) revokedUntil_[name] = record->revokedUntil;
  // A server that was cut off may hear of a revocation only after it has ended.
  const bool hasEndedSince = record->revokedUntil > (before ? before.mapped() : WallTime());
  if (record->state != store::NodeState::Revoked && !hasEndedSince) return;
  if (const auto awaited = revocations_.extract(name)) awaited.mapped().lock()->open();
}

void KeyRing::useAgentToken(auth::TokenId token) {
  agentToken_ = std::move(token);
  wake("");
}

void KeyRing::wake(const std::string& node) {
  if (const auto interest = interests_.find(node); interest != interests_.end()) {
    interest->second.lock()->changed.notify();
  }
}

store::SharedRecord KeyRing::find(std::string_view name) const {
  const auto found = records_.find(std::string(name));
  return found != records_.end() ? found->second : nullptr;
}

Result<CertificateStatus> KeyRing::check(const auth::ClientCertificate& certificate) const {
  if (wallNow() > certificate.notAfter) TRY(auth::checkExpiry(endOf(certificate)));
  if (!loaded_) return fail(Fault::Unavailable, "apiserver not ready");
  return statusOf(certificate);
}

Result<> KeyRing::checkNotRevoked(std::string_view node, std::string_view token) const {
  if (!loaded_) return fail(Fault::Unavailable, "apiserver not ready");
  const store::SharedRecord record = find(node);
  if (record && record->state == store::NodeState::Revoked) {
    return fail(Fault::Unauthenticated, "the token is bound to node {}, which is revoked", node);
  }
  const auto until = revokedUntil_.find(std::string(node));
  if (until == revokedUntil_.end()) return {};
  if (auth::issueTimeOf(token).value_or(WallTime()) > until->second) return {};
  return fail(Fault::Unauthenticated,
              "the token is bound to node {}, which was revoked until {}, and is no newer than "
              "that; delete its pod, or restart the kubelet",
              node, formatTime(until->second));
}

std::shared_ptr<Latch> KeyRing::revocationOf(std::string_view node) {
  std::weak_ptr<Revocation>& known = revocations_[std::string(node)];
  auto revocation = known.lock();
  if (!revocation) known = revocation = std::make_shared<Revocation>(*this, std::string(node));
  return revocation;
}

Result<CertificateStatus> KeyRing::statusOf(const auth::ClientCertificate& certificate) const {
  if (!certificate.owner().empty()) return judge(certificate, find(certificate.owner()).get());
  if (certificate.issuedUnder != agentToken_.value) {
    return fail(Fault::Unauthenticated,
                "the client certificate was issued under an agent token that has been replaced");
  }
  const std::string node = holds_.causeOf(agentToken_);
  if (node.empty()) return CertificateStatus::Unrecorded;
  return fail(heldTokenError(agentToken_, node).as(Fault::Unauthenticated));
}

std::shared_ptr<KeyRing::Interest> KeyRing::interestIn(std::string_view node) {
  std::weak_ptr<Interest>& known = interests_[std::string(node)];
  auto interest = known.lock();
  if (!interest) known = interest = std::make_shared<Interest>(*this, std::string(node));
  return interest;
}

Task<Error> KeyRing::untilWithdrawn(const auth::ClientCertificate& certificate, bool wasGood) {
  const auto interest = interestIn(certificate.owner());
  for (;; co_await interest->changed.wait()) {
    const auto status = statusOf(certificate);
    if (wasGood && !status) co_return status.error();
    wasGood = status.has_value();
  }
}

Task<Error> KeyRing::untilExpired(const auth::ClientCertificate& certificate) const {
  // In steps, since the wall clock may be set meanwhile.
  while (wallNow() <= endOf(certificate)) {
    Timer timer(std::min<std::chrono::seconds>(endOf(certificate) - wallNow() + 1s, 1h));
    co_await timer.elapsed.wait();
  }
  co_return Error{Fault::Unauthenticated, "the node's certificate has expired"};
}

WallTime KeyRing::endOf(const auth::ClientCertificate& certificate) const {
  const store::SharedRecord record = find(certificate.owner());
  if (!record) return certificate.notAfter;
  const auto key = std::ranges::find(record->keys, certificate.keyFingerprint,
                                     &store::NodeRecord::Key::fingerprint);
  return std::max(certificate.notAfter, key != record->keys.end() ? key->until : WallTime());
}

bool KeyRing::isCertifiedBy(const auth::ClientCertificate& certificate,
                            std::string_view issuerKeyId) const {
  const store::SharedRecord record = find(certificate.kubeletOf());
  if (!record || certificate.groups.size() != 1 || certificate.issuedTo != record->name)
    return false;
  return std::ranges::any_of(record->keys, [&](const store::NodeRecord::Key& key) {
    return key.purpose == kKubeletClient && key.fingerprint == certificate.keyFingerprint &&
           key.issuer == issuerKeyId;
  });
}

}  // namespace postern::join
