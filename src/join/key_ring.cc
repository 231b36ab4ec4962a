#include "join/key_ring.h"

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

void KeyRing::set(const std::string& name, store::SharedRecord record) {
  if (record) {
    records_[name] = std::move(record);
  } else {
    records_.erase(name);
  }
  if (const auto interest = interests_.find(name); interest != interests_.end()) {
    interest->second.lock()->changed.notify();
  }
}

store::SharedRecord KeyRing::find(std::string_view name) const {
  const auto found = records_.find(std::string(name));
  return found != records_.end() ? found->second : nullptr;
}

Result<Standing> KeyRing::check(const auth::ClientCertificate& certificate) const {
  if (wallNow() > certificate.notAfter) TRY(auth::checkExpiry(endOf(certificate)));
  if (!loaded_) return fail(Fault::Unavailable, "apiserver not ready");
  return judge(certificate, find(certificate.owner()).get());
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
    const auto standing = judge(certificate, find(interest->node).get());
    if (wasGood && !standing) co_return standing.error();
    wasGood = standing.has_value();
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
                            std::string_view issuerMark) const {
  const store::SharedRecord record = find(certificate.kubeletOf());
  if (!record || certificate.groups.size() != 1 || certificate.issuedTo != record->name)
    return false;
  return std::ranges::any_of(record->keys, [&](const store::NodeRecord::Key& key) {
    return key.purpose == kKubeletClient && key.fingerprint == certificate.keyFingerprint &&
           key.issuer == issuerMark;
  });
}

}  // namespace postern::join
