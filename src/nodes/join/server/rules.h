#pragma once

#include <cstdint>
#include <string_view>

#include "auth/credentials/identity.h"
#include "auth/credentials/token_id.h"
#include "nodes/join/protocol.h"
#include "store/records.h"

namespace postern::join {

// What a machine with a valid token gets.
enum class Admission : uint8_t {
  Auto,    // Credentials.
  Manual,  // A place in the waiting room.
  Checks,  // Credentials, and a Node in quarantine.
};

inline store::SharedRecord unlessVacant(store::SharedRecord record) {
  return record && record->isVacant ? nullptr : std::move(record);
}

// Changes when the name changes its state or its machine, and not when a certificate is renewed.
std::string etagOf(const store::NodeRecord* record, bool hasNode);

enum class CertificateStatus : uint8_t {
  Listed,      // The record lists its key.
  Unrecorded,  // The cluster signed it for a node that Postern does not manage.
  Renewed,     // The cluster signed it for a kubelet whose renewals the record follows.
};

// Whether a node's record, or the lack of one, stands behind a certificate of that node.
Result<CertificateStatus> judge(const auth::ClientCertificate& certificate,
                                const store::NodeRecord* record);

// Whether the cluster signed it, and the record has not ended it.
bool isCurrentClusterCertificate(const auth::ClientCertificate& certificate,
                                 const store::NodeRecord& record);

// Gives the name to a machine, as of now.
void admit(store::NodeRecord& record);

store::NodeRecord::Key keyOfKubelet(const auth::ClientCertificate& certificate);
// Lists the key of a certificate that the cluster signed, and bars older ones that were not seen.
void followKubelet(store::NodeRecord& record, const auth::ClientCertificate& certificate);

Error revokedError(std::string_view node);
// For a certificate that only the token stands behind.
Error heldTokenError(const auth::TokenId& token, std::string_view revokedNode);
Result<> checkNotRejected(const store::NodeRecord& record, std::string_view key);
Error reservedError(const store::NodeRecord& record);
// For an administrator who would approve a second machine.
Error heldError(std::string_view node);

}  // namespace postern::join
