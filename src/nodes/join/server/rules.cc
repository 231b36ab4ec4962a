#include "nodes/join/server/rules.h"

#include <algorithm>

#include "base/crypto.h"
#include "base/text.h"
#include "kube/causes.h"

namespace postern::join {
namespace {

// Signers backdate by different amounts, so a newer certificate may start a little earlier.
constexpr auto kDatingSlack = 10min;

}  // namespace

std::string etagOf(const store::NodeRecord* record, bool hasNode) {
  if (record == nullptr) return hasNode ? "unrecorded" : "free";
  const std::string facts =
      fmt::format("{} {} {} {} {} {} {}", record->stateName(), record->passwordHash,
                  record->retiredPasswordHash, record->joined.time_since_epoch().count(),
                  record->reservedKey, record->needsApproval, record->isQuarantined);
  return sha256(facts).substr(0, 16);
}

Result<CertificateStatus> judge(const auth::ClientCertificate& certificate,
                                const store::NodeRecord* record) {
  const std::string_view node = certificate.owner();
  const bool ours = !certificate.issuedTo.empty();
  if (record == nullptr) {
    if (!ours) return CertificateStatus::Unrecorded;
    return fail(Fault::Unauthenticated,
                "node {} has no record: it {}, and must join again with a token", printable(node),
                kube::kWasDeleted);
  }
  if (record->state == store::NodeState::Revoked) {
    return fail(revokedError(node).as(Fault::Unauthenticated));
  }
  if (record->listsKey(certificate.keyFingerprint)) return CertificateStatus::Listed;

  const bool current = isCurrentClusterCertificate(certificate, *record);
  if (current && record->state == store::NodeState::Open) return CertificateStatus::Unrecorded;
  if (current && record->followsKubelet) return CertificateStatus::Renewed;
  return fail(Fault::Unauthenticated,
              "the record of node {} does not list this certificate's key: it {}, or "
              "never issued to the node",
              node, kube::kWasReplaced);
}

bool isCurrentClusterCertificate(const auth::ClientCertificate& certificate,
                                 const store::NodeRecord& record) {
  return certificate.issuedTo.empty() && certificate.notBefore > record.certifiedAfter &&
         std::ranges::count(record.retiredKeys, certificate.keyFingerprint) == 0;
}

void admit(store::NodeRecord& record) {
  record.state = store::NodeState::Admitted;
  record.joined = wallNow();
  record.reservedKey.clear();
  record.needsApproval = record.isVacant = false;
}

store::NodeRecord::Key keyOfKubelet(const auth::ClientCertificate& certificate) {
  return {std::string(kKubeletClient), certificate.keyFingerprint, {}, certificate.issuerKeyId};
}

void followKubelet(store::NodeRecord& record, const auth::ClientCertificate& certificate) {
  record.followsKubelet = true;
  record.addKey(keyOfKubelet(certificate));
  record.certifiedAfter = std::max(record.certifiedAfter, certificate.notBefore - kDatingSlack);
}

Error revokedError(std::string_view node) {
  return {Fault::Forbidden, fmt::format("node {0} {1}; `postern node replace {0}` frees its name",
                                        node, kube::kIsRevoked)};
}

Error heldTokenError(const auth::TokenId& token, std::string_view revokedNode) {
  return {Fault::Forbidden,
          fmt::format("the revoked node {} may have the {} token, so a certificate that names no "
                      "node is refused until that token is rotated",
                      revokedNode, token.kindName())};
}

Result<> checkNotRejected(const store::NodeRecord& record, std::string_view key) {
  if (std::ranges::count(record.rejectedKeys, key) == 0) return {};
  return fail(Fault::Forbidden,
              "an administrator has rejected this machine as node {0}; to undo that, run `postern "
              "node approve {0} --fingerprint {1}`",
              record.name, key);
}

Error reservedError(const store::NodeRecord& record) {
  return {Fault::Forbidden,
          fmt::format("the name {0} is reserved for the machine whose key starts with {1:.16}; "
                      "`postern node replace {0}` changes that",
                      record.name, record.reservedKey)};
}

Error heldError(std::string_view node) {
  return {Fault::Conflict,
          fmt::format("a machine has joined as node {0} already; to end its keys and give the name "
                      "to another, run `postern node replace {0}`",
                      node)};
}

}  // namespace postern::join
